// Reads the samples of one step on several threads. Several steps may be read at once.
#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "reading/fast_path.h"

namespace sampletrack {

class BatchReader {
 public:
  BatchReader(const Dataset& dataset, BatchOptions options);

  const BatchOptions& options() const { return options_; }

  // `step` is one of `schedule`'s, which also names the samples that may stand in for masked ones.
  // `regions` has one entry for all slots, or one for each.
  // `effort` is set to what it took.
  Batch read(const Schedule& schedule, Step step, const std::vector<Region>& regions,
             ThreadPool& pool, const Gait& gait, Effort& effort);

  // Deferred samples that bypass the page cache must not be prefetched into it.
  void set_deferred_use_cache(bool value) { deferred_use_cache_ = value; }

  Bands::Use use_of(size_t field) const;

  // Before the first batch.
  void read_into(const Lender& lender);
  void pad_with(size_t field, std::span<const std::byte> element);

 private:
  const Dataset& dataset_;
  BatchOptions options_;
  std::deque<FieldState> fields_;
  std::deque<FastPath> fast_paths_;
  std::atomic<bool> deferred_use_cache_ = false;
};

}  // namespace sampletrack
