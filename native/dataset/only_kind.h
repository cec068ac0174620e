// Finds a folder's data files when their extension is not known, as that of headerless ones is not.
#pragma once

#include <string>

#include "storage/store.h"

namespace sampletrack {

// The files that are `wanted`, less those that usually lie beside data, such as a README. Throws
// DataError unless there are some, and they all have one extension.
Names find_only_kind(const Store& store, const NameFilter& wanted);

}  // namespace sampletrack
