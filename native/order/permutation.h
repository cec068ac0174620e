// The shuffle: a keyed permutation of [0, size) that is evaluated one position at a time.
// Its results are a released promise, pinned by golden vectors.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace sampletrack {

class Permutation {
 public:
  Permutation(int64_t size, int64_t seed, int64_t epoch);

  // Replaces each position in [0, size) by the sample that stands there.
  void apply(std::span<int64_t> positions) const;

 private:
  static constexpr size_t kRounds = 24;
  // Positions go through the rounds in groups, so that their multiplications overlap.
  static constexpr size_t kLanes = 64;
  using Lanes = std::array<uint64_t, kLanes>;

  // The first `used` lanes, and perhaps others.
  void encrypt(Lanes& values, size_t used) const;

  uint64_t size_;
  unsigned low_bits_;
  unsigned high_bits_;
  std::array<uint64_t, kRounds> keys_{};
};

}  // namespace sampletrack
