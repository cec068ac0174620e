// The .npy header, in formats 1.0 to 3.0 and as any writer spells it.
#pragma once

#include <cstdint>

#include "array/array.h"
#include "base/source.h"

namespace sampletrack {

constexpr int64_t kMaxHeaderBytes = 65536;

// Reads the .npy image that takes `length` bytes of `source` from `start`. The view's offset
// counts from the start of `source`, and all of its elements are known to lie inside the image.
View read_npy_header(const Source& source, int64_t start, int64_t length);

}  // namespace sampletrack
