// Splits a table's text into rows of cells.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/lists/listed_name.h"

namespace sampletrack {

enum class Dialect : char {
  kComma = ',',
  kSemicolon = ';',
  kTab = '\t',
  kBar = '|',
  kWords = ' ',
  // A name, which may hold spaces without being quoted, and a label, as fn.readers.file takes.
  kPairs = 'p',
};

struct TableRow {
  int64_t line = 0;
  // Without their quotes, and without the empty ones at the end.
  std::vector<std::string> cells;

  // One with no space after its # may be a comment too, or a sample.
  bool is_comment() const { return cell(0).starts_with("# ") || cell(0) == "#"; }

  std::string_view cell(size_t column) const {
    return column < cells.size() ? std::string_view(cells[column]) : "";
  }
};

// A line of two plain cells, which nearly all lines of a long list are.
struct PlainPair {
  int64_t line = 0;
  std::string_view first;
  std::string_view second;
};

class TableRows {
 public:
  TableRows(std::string_view text, Dialect dialect, const NameTests& tests)
      : rest_(text), dialect_(dialect), tests_(tests) {}

  // False at the end. It passes over blank rows. Throws DataError, which names the line.
  bool next(TableRow& row);

  // The next line, if it is one. It stays the next until skip() is given it.
  std::optional<PlainPair> peek_plain_pair() const;
  void skip(const PlainPair& pair);

 private:
  void split_cells(std::vector<std::string>& cells);
  bool opens_a_quotation(size_t start, size_t cells_before) const;
  void take_quoted(std::string& cell);
  void split_pair(std::vector<std::string>& cells);

  std::string_view rest_;
  Dialect dialect_;
  const NameTests& tests_;
  int64_t line_ = 0;
  size_t last_width_ = 0;
};

}  // namespace sampletrack
