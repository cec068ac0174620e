// From a dataset's description to the files of each field, paired, and their labels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/problems.h"
#include "dataset/dataset_spec.h"
#include "dataset/labels.h"
#include "formats/field_source.h"

namespace sampletrack {

struct Listing {
  std::vector<FieldFiles> fields;
  std::optional<Labels> labels;  // one for each file of `labelled_field`
  size_t labelled_field = 0;
};

// `spec` is valid. `usual_filter` finds the files if it names neither them nor a pattern.
Listing list_fields(const DatasetSpec& spec, const Store& store, const std::string& usual_filter,
                    Problems& problems);

}  // namespace sampletrack
