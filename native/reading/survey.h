// What one file of a dataset holds, for `sampletrack check`.
#pragma once

#include "reading/dataset.h"

namespace sampletrack {

struct FileSurvey {
  DType dtype;
  Shape smallest;  // axis by axis, over the file's samples
  Shape largest;
  int64_t bytes = 0;
};

// Checks the header against the file's size and the field's dtype and rank, and inflates deflated
// data. Empty if the file contributes no samples. Errors name the file.
std::optional<FileSurvey> survey_file(const Dataset& dataset, size_t field, int64_t file);

}  // namespace sampletrack
