// Samples and their shapes, on the caller's thread.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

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

// For each index, a hash of each field's values, or none where they cannot be read. Of a large
// sample only a piece from the middle is read. Users store these, so they must never change.
using Digests = std::vector<std::optional<uint64_t>>;
std::vector<Digests> digest_samples(const Dataset& dataset, std::span<const int64_t> indices);

}  // namespace sampletrack
