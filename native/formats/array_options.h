// How the user asks for one field's arrays to be read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "array/array.h"

namespace sampletrack {

// Consecutive rows of one stack that make one sample.
struct Window {
  int64_t length = 1;
  int64_t stride = 1;

  int64_t count_in(int64_t rows) const { return rows < length ? 0 : (rows - length) / stride + 1; }
};

struct ArrayOptions {
  // As a header spells it, such as "<u2". Empty if the files' own is wanted.
  std::string dtype;
  Shape row_shape;
  bool headerless = false;  // as is_headerless() finds the field's files
  std::optional<Window> window;
};

}  // namespace sampletrack
