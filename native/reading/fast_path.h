// Assumes that every sample of a field is laid out like its exemplar, and reads each straight to
// its place in the batch.
#pragma once

#include <atomic>

#include "reading/batch_task.h"

namespace sampletrack {

class FastPath {
 public:
  explicit FastPath(const FieldState& field);

  // False if the field is left to the general path, with its column untouched.
  bool read(BatchTask& task, size_t field);

 private:
  // After a miss, a growing number of batches go to the general path without a try.
  bool should_try();
  void record(bool hit);

  bool possible_;
  std::atomic<int> pause_ = 0;
  std::atomic<int> paused_for_ = 0;
};

}  // namespace sampletrack
