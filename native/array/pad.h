// Samples of different shapes, as one array.
#pragma once

#include "array/array.h"

namespace sampletrack {

// `shapes` has `rank` extents for each sample.
Shape largest_shape(std::span<const int64_t> shapes, size_t rank);

// Fills an array of shape `padded`, whose first axis counts the samples. `pieces` hold their values
// in order, and none ends inside a sample. `fill` is the element that goes around them. A sample
// that lacks only the end of its first axis may be in its place already.
void pad(std::span<const std::span<const std::byte>> pieces, std::span<const int64_t> shapes,
         std::span<const int64_t> padded, std::span<const std::byte> fill, std::byte* out);

}  // namespace sampletrack
