// One whole sample, on the caller's thread.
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

}  // namespace sampletrack
