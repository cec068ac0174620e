#include "order/permutation.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/hash.h"

namespace sampletrack {
namespace {

// Narrower networks reach too few permutations to shuffle a handful of samples evenly.
constexpr unsigned kMinBits = 8;

uint64_t round_value(uint64_t half, uint64_t key) {
  const uint64_t x = (half + key) * 0xBF58476D1CE4E5B9;
  return ((x ^ (x >> 32)) * 0x94D049BB133111EB) >> 32;
}

}  // namespace

Permutation::Permutation(int64_t size, int64_t seed, int64_t epoch) : size_(size) {
  if (size < 0 || seed < 0 || epoch < 0) {
    throw ArgumentError("size, seed and epoch must not be negative; got size=", size,
                        ", seed=", seed, ", epoch=", epoch);
  }
  const unsigned bits = std::max<unsigned>(kMinBits, std::bit_width(size > 0 ? size_ - 1 : 0));
  low_bits_ = bits / 2;
  high_bits_ = bits - low_bits_;
  Hash hash;
  for (const int64_t part : {seed, epoch, size}) hash.add(part);
  for (size_t round = 0; round < kRounds; round++) {
    keys_[round] = mix(hash.value() + (round + 1) * kGoldenRatio);
  }
}

// A Feistel network. The halves are added, because with XOR every permutation would be even.
void Permutation::encrypt(Lanes& values) const {
  const uint64_t low_mask = (uint64_t{1} << low_bits_) - 1;
  const uint64_t high_mask = (uint64_t{1} << high_bits_) - 1;
  Lanes low;
  Lanes high;
  for (size_t i = 0; i < kLanes; i++) {
    low[i] = values[i] & low_mask;
    high[i] = values[i] >> low_bits_;
  }
  for (size_t round = 0; round < kRounds; round += 2) {
    for (size_t i = 0; i < kLanes; i++) {
      high[i] = (high[i] + round_value(low[i], keys_[round])) & high_mask;
    }
    for (size_t i = 0; i < kLanes; i++) {
      low[i] = (low[i] + round_value(high[i], keys_[round + 1])) & low_mask;
    }
  }
  for (size_t i = 0; i < kLanes; i++) values[i] = high[i] << low_bits_ | low[i];
}

// Cycle walking: a value outside [0, size) stays in its lane and is encrypted again.
void Permutation::apply(std::span<int64_t> positions) const {
  Lanes values{};
  std::array<int64_t*, kLanes> owners{};
  size_t next = 0;
  for (size_t done = 0; done < positions.size();) {
    for (size_t i = 0; i < kLanes && next < positions.size(); i++) {
      if (owners[i] != nullptr) continue;
      owners[i] = &positions[next++];
      values[i] = *owners[i];
    }
    encrypt(values);
    for (size_t i = 0; i < kLanes; i++) {
      if (owners[i] == nullptr || values[i] >= size_) continue;
      *owners[i] = static_cast<int64_t>(values[i]);
      owners[i] = nullptr;
      done++;
    }
  }
}

}  // namespace sampletrack
