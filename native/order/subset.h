// Some of a dataset's samples, in an order. A long run of indices takes no more memory than one.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace sampletrack {

struct Run {
  int64_t start = 0;
  int64_t count = 0;
};

class Subset {
 public:
  // Throws ArgumentError unless there are some, and they are distinct and in [0, dataset_size).
  Subset(std::span<const Run> runs, int64_t dataset_size);

  int64_t size() const { return size_; }
  int64_t operator[](int64_t position) const;
  bool contains(int64_t index) const;

  // The longest that there can be.
  std::vector<Run> runs() const;

  // Tells it from any other, in checkpoints, so it must never change. It is empty for all the
  // samples in their own order, which are the same as no subset.
  const std::string& identity() const { return identity_; }

 private:
  std::vector<int64_t> starts_;
  std::vector<int64_t> positions_;  // of each start; empty if `starts_` has every index
  int64_t size_ = 0;
  std::string identity_;
};

}  // namespace sampletrack
