// Works out how a table is written, and which of its columns hold the names and the labels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/lists/table_rows.h"

namespace sampletrack {

// The two columns by their headings or their positions. With neither, they are recognised.
struct ColumnChoice {
  std::optional<std::vector<std::string>> headings;
  std::optional<std::vector<int>> positions;
};

struct TableLayout {
  Dialect dialect = Dialect::kComma;
  size_t name = 0;
  size_t label = 0;
  size_t width = 0;
  // The samples come after it. With no header, its line is 0.
  TableRow header;
  // If so, the rows above the samples may be samples whose files are missing.
  bool header_is_guessed = false;
};

// Throws DataError, which says what to pass, where it cannot tell.
TableLayout find_layout(std::string_view text, const ColumnChoice& choice, const NameTests& tests);

}  // namespace sampletrack
