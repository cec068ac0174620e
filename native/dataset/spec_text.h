// A dataset's description as one string, so that it can be an argument of another's.
#pragma once

#include <string>
#include <string_view>

#include "dataset/dataset_spec.h"

namespace sampletrack {

std::string spec_to_text(DatasetSpec spec);
// Throws ArgumentError if the text is not what spec_to_text() gave.
DatasetSpec spec_from_text(std::string_view text);

}  // namespace sampletrack
