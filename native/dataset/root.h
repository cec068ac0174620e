// From a dataset's description to the store that its names are relative to.
#pragma once

#include <memory>

#include "dataset/dataset_spec.h"
#include "storage/store.h"

namespace sampletrack {

// Validates `spec` first. A pack is refused unless `spec` says which of its files to read.
std::shared_ptr<const Store> open_root(const DatasetSpec& spec);

}  // namespace sampletrack
