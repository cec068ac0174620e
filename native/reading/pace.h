// How the next batches are read, going by how the last ones went.
#pragma once

#include <cstdint>
#include <mutex>

#include "storage/usage.h"

namespace sampletrack {

struct Gait {
  // All of a batch's reads are started before any is waited for.
  bool prefetches = true;
  // Its files stay open until it is complete, so its threads must share their descriptors.
  bool holds_files = true;
  // Whether the storage is slow enough for more threads than the pipeline has.
  bool wide = false;
  int threads = 1;
  int64_t batches_ahead = 0;  // that it takes to keep them busy
};

// What reading one batch took.
struct Effort {
  Usage usage;
  int64_t bytes = 0;     // that it read into memory
  bool reopens = false;  // it locates samples in files that it reads in a later pass
};

class Pace {
 public:
  // `expects_latency` says how to start. Where every read `is_a_request`, prefetching never stops:
  // one batch that did not have to wait says little, and unannounced reads take more requests.
  Pace(int threads, int64_t batch_size, bool expects_latency, bool is_a_request = false);

  Gait gait() const;
  // Of the largest recent batch, or `unknown`.
  int64_t batch_bytes(int64_t unknown) const;
  void record(const Effort& effort);

 private:
  void set_threads(double wanted);

  const int threads_;
  const int most_threads_;
  const int64_t batch_size_;
  const int64_t most_bytes_;
  const bool is_a_request_;

  mutable std::mutex mutex_;
  Gait gait_;
  int slow_batches_ = 0;  // in a row
  int64_t batch_bytes_ = 0;
};

}  // namespace sampletrack
