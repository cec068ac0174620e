// Regions of interest, with the arithmetic and the rounding of fn.readers.numpy.
#pragma once

#include <cstdint>
#include <vector>

#include "array/array.h"

namespace sampletrack {

// It may reach outside the array, where it holds the fill value.
struct Box {
  Shape start;
  Shape shape;

  static Box whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }
};

enum class Bounds : uint8_t { kError, kPad, kTrim };

// One sample's arguments. An empty list was not given.
struct Region {
  std::vector<int> axes;
  std::vector<int> start, end, shape;
  std::vector<float> rel_start, rel_end, rel_shape;
  Bounds bounds = Bounds::kError;

  // Throws ArgumentError: a region that does not fit is the caller's fault, and is never masked.
  Box resolve(const Shape& extents) const;
};

// Cuts a box into consecutive runs of its C-ordered elements, each of at most `max_elements`.
std::vector<Box> split(const Box& box, int64_t max_elements);

}  // namespace sampletrack
