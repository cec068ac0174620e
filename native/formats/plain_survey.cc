#include "formats/plain_survey.h"

#include <algorithm>
#include <utility>

namespace sampletrack {

PlainSurvey::PlainSurvey(Blame blame) : blame_(std::move(blame)) { has_samples = false; }

void PlainSurvey::open(const Store& store, const char* name,
                       const std::function<void(const File&)>& inspect) {
  try {
    file_ = store.open(name, Caching::kCached);
    total_bytes = file_->size();
    inspect(*file_);
  } catch (const DataError& error) {
    throw blame_(error.what());
  }
}

void PlainSurvey::add(const View& sample) {
  if (!std::exchange(has_samples, true)) {
    dtype = sample.dtype;
    smallest = largest = sample.shape;
  }
  for (size_t axis = 0; axis < std::min(smallest.size(), sample.shape.size()); axis++) {
    smallest[axis] = std::min(smallest[axis], sample.shape[axis]);
    largest[axis] = std::max(largest[axis], sample.shape[axis]);
  }
  data_bytes += sample.bytes();
}

int64_t PlainSurvey::read_piece() {
  if (!file_) return 0;
  const int64_t count = std::min(kPieceBytes, total_bytes - done_);
  try {
    file_->read_string(done_, count);
    done_ += count;
    if (count == 0) file_->require_unchanged();
  } catch (const DataError& error) {
    throw blame_(error.what());
  }
  return count;
}

}  // namespace sampletrack
