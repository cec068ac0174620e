// Why a pattern led to no array, where what lies near it can tell. Only errors ask.
#pragma once

#include <string>

#include "dataset/pattern.h"
#include "storage/store.h"

namespace sampletrack {

// "; a.h5: it is an HDF5 file...", about a file that was probably meant, or "". They look at only
// the start of a large tree.
std::string hint_for_folder(const Store& store);
std::string hint_for_pattern(const Store& store, const FieldSpec& pattern);

}  // namespace sampletrack
