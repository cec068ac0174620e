// From a dataset's description to the files of each field, paired.
#pragma once

#include <string>
#include <vector>

#include "base/problems.h"
#include "dataset/dataset_spec.h"
#include "formats/field_source.h"

namespace sampletrack {

// `spec` is valid. `usual_filter` finds the files if it names neither them nor a pattern.
std::vector<FieldFiles> list_fields(const DatasetSpec& spec, const Store& store,
                                    const std::string& usual_filter, Problems& problems);

}  // namespace sampletrack
