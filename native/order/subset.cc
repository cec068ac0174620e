#include "order/subset.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/hash.h"

namespace sampletrack {
namespace {

// Joins those that adjoin. Copying a Run whole would stall on its two stores, at every run.
template <typename Each, typename Visitor>
void for_each_longest(const Each& runs, const Visitor& visit) {
  int64_t start = 0;
  int64_t count = 0;
  runs([&](Run run) {
    if (count > 0 && run.start >= start && run.start - start == count) {
      count += run.count;
      return;
    }
    if (count > 0) visit(Run{start, count});
    start = run.start;
    count = run.count;
  });
  if (count > 0) visit(Run{start, count});
}

[[noreturn]] void refuse_repeat(int64_t index) {
  throw ArgumentError("subset has the index ", index, " more than once; to repeat samples, use a ",
                      "sampler");
}

// A number is digits of base 41, lowest first. Which of three ranges a byte is in says whether more
// follow, or it ends a start or a count.
constexpr int kBase = 41;
enum Digit : uint8_t { kMore = 1, kStart = 1 + kBase, kCount = 1 + 2 * kBase };

}  // namespace

std::string text_of_runs(const Runs& runs) {
  std::string text;
  const auto put = [&text](int64_t number, Digit last) {
    for (; number >= kBase; number /= kBase) text += static_cast<char>(kMore + number % kBase);
    text += static_cast<char>(last + number);
  };
  for_each_longest(runs, [&put](Run run) {
    if (run.start < 0) throw ArgumentError("subset has the negative index ", run.start);
    if (run.count > 1) put(run.count, kCount);
    put(run.start, kStart);
  });
  return text;
}

Runs runs_of_text(std::string_view text) {
  return [text](const RunVisitor& visit) {
    uint64_t number = 0;
    uint64_t scale = 1;
    int64_t count = 1;
    for (const char c : text) {
      number += scale * ((static_cast<uint8_t>(c) - kMore) % kBase);
      scale *= kBase;
      if (c < kStart) continue;
      const auto value = static_cast<int64_t>(std::exchange(number, 0) & INT64_MAX);
      scale = 1;
      if (c < kCount) visit({value, count});
      count = c < kCount ? 1 : value;
    }
  };
}

Subset::Subset(const Runs& runs, int64_t dataset_size) { fill(runs, dataset_size); }

Subset::Subset(std::span<const int64_t> indices, int64_t dataset_size) {
  const auto runs = [indices](const auto& visit) {
    for (const int64_t index : indices) visit(Run{index, 1});
  };
  fill(runs, dataset_size);
}

template <typename Each>
void Subset::fill(const Each& runs, int64_t dataset_size) {
  int64_t count = 0;
  Hash hash;
  for_each_longest(runs, [&](Run run) {
    if (run.start < 0 || run.count > dataset_size - run.start) {
      throw ArgumentError("subset has the index ",
                          run.start < 0 ? run.start : std::max(run.start, dataset_size),
                          ", but the dataset's are 0 to ", dataset_size - 1);
    }
    if (run.count > INT64_MAX - size_) refuse_repeat(run.start);
    size_ += run.count;
    count++;
    hash.add(run.start);
    hash.add(run.count);
  });
  if (count == 0) throw ArgumentError("subset is empty");
  if (count > 1 || size_ != dataset_size) identity_ = concat(size_, "-", hex_text(hash.value()));

  const bool listed = size_ / 4 < count && dataset_size <= UINT32_MAX;
  indices_.reserve(listed ? size_ : 0);
  starts_.reserve(listed ? 0 : count);
  positions_.reserve(listed ? 0 : count);
  if (listed) {
    runs([this](Run run) {
      for (int64_t i = 0; i < run.count; i++) indices_.push_back(run.start + i);
    });
  } else {
    int64_t position = 0;
    for_each_longest(runs, [&](Run run) {
      starts_.push_back(run.start);
      positions_.push_back(std::exchange(position, position + run.count));
    });
  }
  require_distinct(count, dataset_size);
}

// With a bit for each sample or a sorted copy of the runs, whichever is smaller.
void Subset::require_distinct(int64_t runs, int64_t dataset_size) const {
  if (dataset_size / 128 < runs) {
    std::vector<bool> seen(dataset_size);
    const auto note = [&seen](int64_t index) {
      if (seen[index]) refuse_repeat(index);
      seen[index] = true;
    };
    for (const uint32_t index : indices_) note(index);
    if (!indices_.empty()) return;
    return for_each_run([&note](Run run) {
      for (int64_t index = run.start; index < run.start + run.count; index++) note(index);
    });
  }
  if (!indices_.empty()) {
    std::vector<uint32_t> sorted = indices_;
    std::ranges::sort(sorted);
    if (const auto twin = std::ranges::adjacent_find(sorted); twin != sorted.end()) {
      refuse_repeat(*twin);
    }
    return;
  }
  std::vector<Run> sorted;
  sorted.reserve(runs);
  for_each_run([&sorted](Run run) { sorted.push_back(run); });
  std::ranges::sort(sorted, {}, &Run::start);
  for (size_t i = 1; i < sorted.size(); i++) {
    if (sorted[i].start < sorted[i - 1].start + sorted[i - 1].count) refuse_repeat(sorted[i].start);
  }
}

int64_t Subset::operator[](int64_t position) const {
  if (!indices_.empty()) return indices_[position];
  const size_t run = std::ranges::upper_bound(positions_, position) - positions_.begin() - 1;
  return starts_[run] + position - positions_[run];
}

Subset Subset::sorted(int64_t first, int64_t last) const {
  Subset part;
  if (!indices_.empty()) {
    part.indices_.assign(indices_.begin() + first, indices_.begin() + last);
    if (!std::ranges::is_sorted(part.indices_)) std::ranges::sort(part.indices_);
    part.size_ = last - first;
    return part;
  }
  std::vector<Run> runs;
  for (int64_t at = first; at < last; at += runs.back().count) {
    const auto next = std::ranges::upper_bound(positions_, at);
    runs.push_back({(*this)[at], std::min(last, next == positions_.end() ? size_ : *next) - at});
  }
  std::ranges::sort(runs, {}, &Run::start);
  for (const Run run : runs) {
    part.starts_.push_back(run.start);
    part.positions_.push_back(std::exchange(part.size_, part.size_ + run.count));
  }
  return part;
}

bool Subset::contains(int64_t index) const {
  bool found = false;
  for_each_run([&](Run run) { found |= index >= run.start && index - run.start < run.count; });
  return found;
}

void Subset::for_each_run(const RunVisitor& visit) const {
  const auto stored = [this](const RunVisitor& take) {
    for (const uint32_t index : indices_) take({index, 1});
    for (size_t i = 0; i < starts_.size(); i++) {
      take({starts_[i], (i + 1 < starts_.size() ? positions_[i + 1] : size_) - positions_[i]});
    }
  };
  for_each_longest(stored, visit);
}

}  // namespace sampletrack
