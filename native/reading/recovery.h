// The one loop that tries samples again. A file may be in the middle of being rewritten, so a
// sample is lost only once it has failed several times. It is then an error, or it is masked.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataset/dataset.h"
#include "reading/batch.h"

namespace sampletrack {

class Recovery {
 public:
  static constexpr int kMaxAttempts = 4;

  // `first` is the error that the first of the `lost` slots would have raised.
  using Replace = std::function<void(std::span<const int64_t> lost, const DataError& first)>;

  Recovery(const Dataset& dataset, Batch& batch, bool mask_errors);

  // Calls `attempt` until it reports no failure. Slots that are masked are recorded in the batch
  // and given to `replace`, and then count as never having been tried.
  void run(const std::function<void()>& attempt, const Replace& replace = {});

  // For `attempt`. Threads may call these at once, if each keeps to its own slots.

  // Whether the slot has to be read: at first all are, and then those that failed last time.
  bool is_due(int64_t slot) const { return slots_[slot].due; }
  // In an earlier attempt, so that nothing that is remembered about its file can be trusted.
  bool has_failed(int64_t slot) const { return slots_[slot].failures > 0; }
  // In this attempt.
  bool is_failing(int64_t slot) const { return slots_[slot].fault.has_value(); }
  void fail(int64_t slot, size_t field, const DataError& error);

  bool any_failing() const;

 private:
  struct Slot {
    bool due = true;
    int failures = 0;
    std::optional<Masked> fault;
  };

  void settle(const Replace& replace);

  const Dataset& dataset_;
  Batch& batch_;
  bool mask_errors_;
  std::vector<Slot> slots_;
};

}  // namespace sampletrack
