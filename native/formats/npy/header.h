// The .npy header, in formats 1.0 to 3.0 and as any writer spells it.
#pragma once

#include <cstdint>
#include <string_view>

#include "array/array.h"
#include "base/source.h"

namespace sampletrack {

constexpr int64_t kMaxHeaderBytes = 65536;
constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyImage {
  View view;
  // Of all the data, which is more than the view's if that is a column.
  int64_t start = 0;
  int64_t bytes = 0;
  bool strewn = false;  // in Fortran order, so that each row is spread over all of it

  int64_t end() const { return start + bytes; }
};

// Reads the .npy image that takes `length` bytes of `source` from `start`. Offsets count from the
// start of `source`, and all the data is known to lie inside the image. A structured array needs a
// `column`. With a `dtype`, the bits are read as that type.
NpyImage read_npy_header(const Source& source, int64_t start, int64_t length,
                         std::string_view column, std::string_view dtype);

}  // namespace sampletrack
