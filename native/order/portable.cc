#include "order/portable.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"

namespace sampletrack {
namespace {

constexpr double kLn2 = 0.6931471805599453;
constexpr int kFractionBits = 52;
constexpr int kExponentBias = 1023;

// Values go through each step in groups, so that their multiplications overlap.
constexpr size_t kGroup = 16;
using Group = std::array<double, kGroup>;

template <typename Work>
void for_each_group(std::span<double> values, const Work& work) {
  for (size_t at = 0; at < values.size(); at += kGroup) {
    const auto some = values.subspan(at, std::min(kGroup, values.size() - at));
    Group group;
    group.fill(1);
    std::ranges::copy(some, group.begin());
    work(group);
    std::copy_n(group.begin(), some.size(), some.begin());
  }
}

template <size_t kTerms>
Group polynomial(const std::array<double, kTerms>& coefficients, const Group& x) {
  Group sums;
  sums.fill(coefficients.back());
  for (size_t term = kTerms - 1; term-- > 0;) {
    for (size_t i = 0; i < kGroup; i++) sums[i] = sums[i] * x[i] + coefficients[term];
  }
  return sums;
}

// As std::frexp and std::ldexp, with no call for the usual values.
double split(double value, int& exponent) {
  if (!std::isnormal(value) || value < 0) return std::frexp(value, &exponent);
  const auto bits = std::bit_cast<int64_t>(value);
  exponent = static_cast<int>(bits >> kFractionBits) - (kExponentBias - 1);
  return std::bit_cast<double>(bits - int64_t{exponent} * (int64_t{1} << kFractionBits));
}

double doubled(double value, double times) {
  if (std::isnan(times)) return times;
  if (std::abs(times) > 1000) return std::ldexp(value, static_cast<int>(times));
  const int64_t exponent = static_cast<int64_t>(times) + kExponentBias;
  return value * std::bit_cast<double>(exponent << kFractionBits);
}

}  // namespace

void portable_log(std::span<double> values) {
  std::array<double, 10> atanh_series{};
  for (size_t k = 0; k < atanh_series.size(); k++) atanh_series[k] = 1 / (2.0 * double(k) + 1);
  for_each_group(values, [&](Group& x) {
    Group exponents;
    for (size_t i = 0; i < kGroup; i++) {
      int exponent = 0;
      const double mantissa = split(x[i], exponent);
      const int small = int{mantissa < 0.7071067811865476};
      x[i] = mantissa * (1 + small);
      exponents[i] = exponent - small;
    }
    Group squares;
    for (size_t i = 0; i < kGroup; i++) {
      x[i] = (x[i] - 1) / (x[i] + 1);
      squares[i] = x[i] * x[i];
    }
    const Group sums = polynomial(atanh_series, squares);
    for (size_t i = 0; i < kGroup; i++) x[i] = 2 * x[i] * sums[i] + exponents[i] * kLn2;
  });
}

void portable_exp(std::span<double> values) {
  constexpr double kRounder = 0x1.8p52;  // A sum with it has no bits below the units.
  std::array<double, 13> series{1};
  double factorial = 1;
  for (size_t k = 1; k < series.size(); k++) series[k] = 1 / (factorial *= double(k));
  for_each_group(values, [&](Group& x) {
    Group doublings;
    for (size_t i = 0; i < kGroup; i++) {
      x[i] = std::clamp(x[i], -746.0, 709.0);
      doublings[i] = x[i] / kLn2 + kRounder - kRounder;
      x[i] -= doublings[i] * kLn2;
    }
    const Group near_one = polynomial(series, x);
    for (size_t i = 0; i < kGroup; i++) x[i] = doubled(near_one[i], doublings[i]);
  });
}

RunningTotal::RunningTotal(std::span<const double> totals)
    : totals_(totals), firsts_(totals.size() / 4 + 2) {
  if (totals.empty() || !std::isnormal(totals.back()) || totals.back() < 0) {
    throw ArgumentError("the weights, raised to alpha, have no finite sum; lower alpha");
  }
  scale_ = static_cast<double>(firsts_.size() - 1) / totals.back();
  // Each bucket's count, and then the sum of those before it.
  for (const double total : totals) firsts_[bucket_of(total) + 1]++;
  for (size_t i = 1; i < firsts_.size(); i++) firsts_[i] += firsts_[i - 1];
  firsts_.back()--;
}

// It never falls as the value rises, which is all that the search needs to be exact.
int64_t RunningTotal::bucket_of(double value) const {
  const double bucket = std::min(static_cast<double>(firsts_.size() - 2), value * scale_);
  return static_cast<int64_t>(std::max(0.0, bucket));
}

void RunningTotal::find(std::span<const double> targets, std::span<int64_t> places) const {
  constexpr size_t kAtOnce = 32;
  for (size_t start = 0; start < targets.size(); start += kAtOnce) {
    const size_t end = std::min(start + kAtOnce, targets.size());
    for (size_t i = start; i < end; i++) {
      places[i] = bucket_of(targets[i]);
      __builtin_prefetch(&firsts_[places[i]]);
    }
    for (size_t i = start; i < end; i++) {
      __builtin_prefetch(&totals_[firsts_[places[i]]]);
      __builtin_prefetch(&totals_[firsts_[places[i] + 1]]);
    }
    for (size_t i = start; i < end; i++) {
      int64_t first = firsts_[places[i]];
      // Halving with no branch on the totals, which could not be predicted.
      for (int64_t count = firsts_[places[i] + 1] - first + 1; count > 1; count -= count / 2) {
        first += totals_[first + count / 2 - 1] < targets[i] ? count / 2 : 0;
      }
      places[i] = first;
    }
  }
}

}  // namespace sampletrack
