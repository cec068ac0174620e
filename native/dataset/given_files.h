// The files that a description names itself, in `files` or `file_list`, and their labels.
#pragma once

#include <optional>

#include "dataset/dataset_spec.h"
#include "dataset/labels.h"
#include "dataset/spellings.h"

namespace sampletrack {

struct GivenFiles {
  std::optional<Names> names;
  std::optional<Labels> labels;  // one for each name
};

GivenFiles given_files(const DatasetSpec& spec, const Store& store, Spellings& spellings);

}  // namespace sampletrack
