// Reads the samples of one step on several threads. Several steps may be read at once.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "reading/batch.h"
#include "reading/thread_pool.h"
#include "reading/uniform.h"

namespace sampletrack {

struct BatchOptions {
  bool mask_errors = false;
  float fill_value = 0;
  // The fields that regions apply to. Empty when there are no regions.
  std::vector<int> cut_fields;
  // For the GPU: samples of this many bytes or more are left in their files. At 0, all are.
  std::optional<int64_t> defer_from;
};

class BatchReader {
 public:
  BatchReader(const Dataset& dataset, BatchOptions options);

  const BatchOptions& options() const { return options_; }

  // `step` is one of `schedule`'s, which also names the samples that may stand in for masked ones.
  // `regions` has one entry for all slots, or one for each.
  Batch read(const Schedule& schedule, Step step, const std::vector<Region>& regions,
             ThreadPool& pool);

  // Deferred samples that bypass the page cache must not be prefetched into it.
  void set_deferred_use_cache(bool value) { deferred_use_cache_ = value; }

 private:
  class Job;

  struct FieldState {
    FieldState(const Dataset& dataset, size_t field, const BatchOptions& options);

    UniformReader uniform;
    BufferPool buffers;
    int64_t usual_bytes;
    bool cut;
    bool usually_deferred;
  };

  const Dataset& dataset_;
  BatchOptions options_;
  std::deque<FieldState> fields_;
  // Whether the last batch went to the disk. If so, all of the next one's reads are started
  // before any is waited for, which keeps the disk busy however few threads there are.
  std::atomic<bool> cold_ = true;
  std::atomic<bool> deferred_use_cache_ = false;
};

}  // namespace sampletrack
