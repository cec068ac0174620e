// Arithmetic for the samplers' draws, with the same bits on every machine. It uses single IEEE 754
// operations, so it must be compiled with no contraction. Changing it changes released orders.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace sampletrack {

// Both work in place. The logarithm is for positive, finite values.
void portable_log(std::span<double> values);
void portable_exp(std::span<double> values);

// Finds where values fall in a running total, with about two misses of the CPU's cache for each.
class RunningTotal {
 public:
  // `totals` ascend from 0 or more to a positive, finite value, and outlive it.
  explicit RunningTotal(std::span<const double> totals);

  // For each target up to the last total, the first place whose total is no less.
  void find(std::span<const double> targets, std::span<int64_t> places) const;

 private:
  int64_t bucket_of(double value) const;

  std::span<const double> totals_;
  double scale_ = 0;
  std::vector<int64_t> firsts_;  // of each bucket, and then the last place
};

}  // namespace sampletrack
