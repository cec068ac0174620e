#include "reading/survey.h"

#include <algorithm>

namespace sampletrack {

std::optional<FileSurvey> survey_file(const Dataset& dataset, size_t f, int64_t file) {
  const Field& field = dataset.catalog().fields().at(f);
  if (file < 0 || file >= field.names.size()) throw ArgumentError("there is no file ", file);
  const int64_t first = field.stacked ? field.starts[file] : file;
  if (field.stacked && field.starts[file + 1] == first) return std::nullopt;
  try {
    const Sample sample = dataset.locate(f, first, true);
    const View& view = sample.view;
    FileSurvey survey{view.dtype, view.shape, view.shape, view.bytes()};
    if (!sample.stack) return survey;
    survey.bytes = sample.stack->whole().bytes();
    // Reaching the end of a deflated stream verifies its checksum.
    if (sample.bytes) sample.bytes->read_string(sample.bytes->size() - 1, 1);
    for (int64_t row = 1; !sample.stack->is_uniform() && row < sample.stack->rows(); row++) {
      const Shape shape = sample.stack->row(row).shape;
      for (size_t axis = 0; axis < shape.size(); axis++) {
        survey.smallest[axis] = std::min(survey.smallest[axis], shape[axis]);
        survey.largest[axis] = std::max(survey.largest[axis], shape[axis]);
      }
    }
    return survey;
  } catch (const DataError& error) {
    throw dataset.catalog().blame(f, first, error.what());
  }
}

}  // namespace sampletrack
