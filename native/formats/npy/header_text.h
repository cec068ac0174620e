// The dictionary in a .npy header, as any writer spells it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "array/array.h"

namespace sampletrack {

struct RecordColumn {
  std::string name;  // "outer:inner" if it is nested
  std::string descr;
  int64_t offset = 0;
  Shape shape;  // within one record
  Shape strides;
};

// The dtype of a structured array.
struct Record {
  std::vector<RecordColumn> columns;
  int64_t size = 0;
};

struct Header {
  std::optional<std::string> descr;  // empty text if there is a `record`
  std::optional<Record> record;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

// The text is Latin-1 unless it is `utf8`. Throws DataError if a key is missing.
Header parse_header(std::string_view text, bool utf8);

}  // namespace sampletrack
