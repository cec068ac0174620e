#include "order/subset.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"

namespace sampletrack {
namespace {

void require_fit(std::span<const Run> runs, int64_t size) {
  if (runs.empty()) throw ArgumentError("subset is empty");
  for (const Run& run : runs) {
    if (run.start >= 0 && run.count > 0 && run.count <= size - run.start) continue;
    throw ArgumentError("subset has the index ",
                        run.start < 0 ? run.start : std::max(run.start, size),
                        ", but the dataset's are 0 to ", size - 1);
  }
  std::vector<Run> sorted(runs.begin(), runs.end());
  std::ranges::sort(sorted, {}, &Run::start);
  for (size_t i = 1; i < sorted.size(); i++) {
    if (sorted[i].start >= sorted[i - 1].start + sorted[i - 1].count) continue;
    throw ArgumentError("subset has the index ", sorted[i].start, " more than once; to repeat ",
                        "samples, use a sampler");
  }
}

}  // namespace

Subset::Subset(std::span<const Run> runs, int64_t dataset_size) {
  require_fit(runs, dataset_size);
  for (const Run& run : runs) size_ += run.count;
  // Where runs are short, a list of indices is about as small and needs no search.
  const bool listed = size_ / 4 < std::ssize(runs);
  int64_t position = 0;
  for (const Run& run : runs) {
    for (int64_t i = 0; i < (listed ? run.count : 1); i++) starts_.push_back(run.start + i);
    if (!listed) positions_.push_back(position);
    position += run.count;
  }
  const std::vector<Run> longest = this->runs();
  if (longest.size() == 1 && size_ == dataset_size) return;
  Hash hash;
  for (const Run& run : longest) {
    hash.add(run.start);
    hash.add(run.count);
  }
  identity_ = concat(size_, "-", hex_text(hash.value()));
}

int64_t Subset::operator[](int64_t position) const {
  if (positions_.empty()) return starts_[position];
  const size_t run = std::ranges::upper_bound(positions_, position) - positions_.begin() - 1;
  return starts_[run] + position - positions_[run];
}

bool Subset::contains(int64_t index) const {
  return std::ranges::any_of(runs(), [index](const Run& run) {
    return index >= run.start && index - run.start < run.count;
  });
}

std::vector<Run> Subset::runs() const {
  std::vector<Run> runs;
  for (size_t i = 0; i < starts_.size(); i++) {
    int64_t count = 1;
    if (!positions_.empty()) {
      count = (i + 1 < starts_.size() ? positions_[i + 1] : size_) - positions_[i];
    }
    if (!runs.empty() && runs.back().start + runs.back().count == starts_[i]) {
      runs.back().count += count;
    } else {
      runs.push_back({starts_[i], count});
    }
  }
  return runs;
}

}  // namespace sampletrack
