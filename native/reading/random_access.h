// Samples and their shapes, on the caller's thread.
#pragma once

#include <memory>

#include "dataset/dataset.h"

namespace sampletrack {

struct LoadedSample {
  DType dtype;
  Shape shape;
  std::unique_ptr<std::byte[]> data;
};

// Errors name the sample.
LoadedSample load_sample(const Dataset& dataset, size_t field, int64_t index);

// Every sample's extents, one after the other.
Shape load_shapes(const Dataset& dataset, size_t field);

}  // namespace sampletrack
