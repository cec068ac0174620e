// The fast path: every sample is assumed to be laid out like the field's exemplar, and is read
// straight to its place in the batch, with the assumption checked on the way.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "reading/dataset.h"

namespace sampletrack {

class UniformReader {
 public:
  UniformReader(const Dataset& dataset, size_t field);

  // After a miss, a growing number of batches go to the general path without a try.
  bool should_try();
  void record(bool hit);

  // False if any sample was not as assumed, for whatever reason. The general path finds out why.
  // `warm` says that the data is expected in the page cache.
  bool read(std::span<const int64_t> indices, std::byte* out, bool warm) const;

  void prefetch_rows(std::span<const int64_t> indices) const;

 private:
  struct Row : Place {
    int64_t slot;
  };

  bool read_files(std::span<const int64_t> indices, std::byte* out) const;
  bool read_stack(std::span<const Row> rows, std::byte* out, bool mapped) const;

  // Groups the rows by file, so that each file is opened and checked once.
  template <typename Visit>
  bool for_each_stack(std::span<const int64_t> indices, const Visit& visit) const;

  const Dataset& dataset_;
  size_t field_index_;
  const Field& field_;
  const Exemplar& exemplar_;
  int64_t bytes_;
  bool possible_;
  bool worth_mapping_;
  std::atomic<int> pause_ = 0;
  std::atomic<int> paused_for_ = 0;
};

}  // namespace sampletrack
