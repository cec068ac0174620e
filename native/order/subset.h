// Some of a dataset's samples, in an order. A long run of indices takes no more memory than one.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sampletrack {

struct Run {
  int64_t start = 0;
  int64_t count = 0;
};

// Calls its argument for each of some runs, in order. It may itself be called several times.
using RunVisitor = std::function<void(Run)>;
using Runs = std::function<void(const RunVisitor&)>;

// Runs as an operator's argument, which must be ASCII: a few bytes for each, and none of them zero.
std::string text_of_runs(const Runs& runs);
// The text must outlive the result.
Runs runs_of_text(std::string_view text);

class Subset {
 public:
  // Throws ArgumentError unless there are some, and they are distinct and in [0, dataset_size).
  Subset(const Runs& runs, int64_t dataset_size);
  // The same, without a call for each.
  Subset(std::span<const int64_t> indices, int64_t dataset_size);

  int64_t size() const { return size_; }
  int64_t operator[](int64_t position) const;
  bool contains(int64_t index) const;

  // Those from `first` to `last`, in index order. It has no identity.
  Subset sorted(int64_t first, int64_t last) const;

  // The longest that there can be.
  void for_each_run(const RunVisitor& visit) const;

  // Tells it from any other, in checkpoints, so it must never change. It is empty for all the
  // samples in their own order, which are the same as no subset.
  const std::string& identity() const { return identity_; }

 private:
  Subset() = default;

  template <typename Each>
  void fill(const Each& runs, int64_t dataset_size);
  void require_distinct(int64_t runs, int64_t dataset_size) const;

  // Where runs are short, a list of indices is about as small and needs no search.
  std::vector<uint32_t> indices_;
  std::vector<int64_t> starts_;
  std::vector<int64_t> positions_;  // of each start
  int64_t size_ = 0;
  std::string identity_;
};

}  // namespace sampletrack
