#include "storage/copy_ranges.h"

#include <algorithm>
#include <cstring>

#include "base/blocks.h"
#include "base/copy.h"
#include "base/wide.h"

namespace sampletrack {
namespace {

const std::byte* bytes_at(intptr_t address) {
  return reinterpret_cast<const std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Tells the processor of the lines that will be read, one at a time. That cannot fault.
class Scout {
 public:
  Scout(intptr_t base, std::span<const Range> ranges) : base_(base), left_(ranges) {
    constexpr int kLeadLines = 64;
    for (int line = 0; line < kLeadLines; line++) step();
  }

  void step() {
    if (at_ >= end_) {
      if (left_.empty()) return;
      at_ = left_[0].offset & -kCacheLine;
      end_ = left_[0].end();
      left_ = left_.subspan(1);
    }
    __builtin_prefetch(bytes_at(base_ + at_));
    at_ += kCacheLine;
  }

 private:
  intptr_t base_;
  std::span<const Range> left_;
  int64_t at_ = 0;
  int64_t end_ = 0;
};

[[gnu::always_inline]] inline void copy_by_lines(intptr_t base, std::span<const Range> ranges) {
  using HalfLine = char __attribute__((vector_size(kCacheLine / 2), aligned(1), may_alias));
  Scout scout(base, ranges);
  for (const auto [offset, count, out] : ranges) {
    int64_t done = 0;
    for (; done + kCacheLine <= count; done += kCacheLine) {
      scout.step();
      const auto* from = reinterpret_cast<const HalfLine*>(bytes_at(base + offset + done));
      auto* to = reinterpret_cast<HalfLine*>(out + done);
      to[0] = from[0];
      to[1] = from[1];
    }
    if (done < count) std::memcpy(out + done, bytes_at(base + offset + done), count - done);
    // It may touch up to two more lines than it fills.
    for (done -= offset & (kCacheLine - 1); done < count; done += kCacheLine) scout.step();
  }
}

SAMPLETRACK_WIDE void copy_wide(intptr_t base, std::span<const Range> ranges) {
  copy_by_lines(base, ranges);
}

}  // namespace

void copy_ranges(intptr_t base, std::span<const Range> ranges, Purpose purpose) {
  const auto is_long = [](const Range& range) { return range.count >= kLongCopy; };
  while (!ranges.empty()) {
    const std::span short_ones(ranges.begin(), std::ranges::find_if(ranges, is_long));
    if (!short_ones.empty()) {
      has_wide_vectors() ? copy_wide(base, short_ones) : copy_by_lines(base, short_ones);
    } else if (purpose == Purpose::kForABatch) {
      copy_past_cache(ranges[0].out, bytes_at(base + ranges[0].offset), ranges[0].count);
    } else {
      std::memcpy(ranges[0].out, bytes_at(base + ranges[0].offset), ranges[0].count);
    }
    ranges = ranges.subspan(std::max<size_t>(short_ones.size(), 1));
  }
}

}  // namespace sampletrack
