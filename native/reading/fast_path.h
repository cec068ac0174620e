// Assumes that every sample of a field is one plain run of bytes, and reads each straight to its
// place in the batch. They are taken to have the exemplar's shape, or failing that are measured.
#pragma once

#include <atomic>
#include <optional>

#include "reading/batch_task.h"

namespace sampletrack {

class FastPath {
 public:
  explicit FastPath(const FieldState& field);

  // False if the field is left to the general path, with its column untouched.
  bool read(BatchTask& task, size_t field);

 private:
  // After a miss, a growing number of batches go by without a try.
  class Assumption {
   public:
    explicit Assumption(bool possible) : possible_(possible) {}

    bool should_try();
    bool has_missed() const { return paused_for_ > 0; }
    void record(bool hit);

   private:
    bool possible_;
    std::atomic<int> pause_ = 0;
    std::atomic<int> paused_for_ = 0;
  };

  std::optional<Column> read_uniform(BatchTask& task, size_t field) const;

  Assumption uniform_;
  Assumption measurable_;
};

}  // namespace sampletrack
