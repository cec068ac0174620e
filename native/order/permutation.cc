#include "order/permutation.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <bit>

#include "base/blocks.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/wide.h"

namespace sampletrack {
namespace {

// Narrower networks reach too few permutations to shuffle a handful of samples evenly.
constexpr unsigned kMinBits = 8;

constexpr uint64_t kFirstFactor = 0xBF58476D1CE4E5B9;
constexpr uint64_t kSecondFactor = 0x94D049BB133111EB;

// Adds a function of each value in `from`, which has 32 bits at most, to the one in `to`.
void add_round(std::span<const uint64_t> from, uint64_t key, uint64_t mask, uint64_t* to) {
  for (size_t i = 0; i < from.size(); i++) {
    const uint64_t x = (from[i] + key) * kFirstFactor;
    to[i] = (to[i] + (((x ^ (x >> 32)) * kSecondFactor) >> 32)) & mask;
  }
}

#ifdef __x86_64__
using Four = uint64_t __attribute__((vector_size(32), aligned(8), may_alias));

// Of the lower 32 bits of each.
SAMPLETRACK_WIDE Four product(Four a, uint64_t b) {
  return reinterpret_cast<Four>(
      _mm256_mul_epu32(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(Four{} + b)));
}

// The same for four at a time, with the products spelt out in halves.
SAMPLETRACK_WIDE void add_wide_round(std::span<const uint64_t> from, uint64_t key, uint64_t mask,
                                     uint64_t* to) {
  for (size_t i = 0; i < from.size(); i += 4) {
    const Four half = *reinterpret_cast<const Four*>(&from[i]);
    const Four x = product(half, kFirstFactor) + key * kFirstFactor;
    const Four upper = (x >> 32) + product(half, kFirstFactor >> 32);
    const Four lower = x ^ upper;
    Four& sum = *reinterpret_cast<Four*>(&to[i]);
    sum += product(upper, kSecondFactor) + product(lower, kSecondFactor >> 32);
    sum = (sum + (product(lower, kSecondFactor) >> 32)) & mask;
  }
}

using Eight = uint64_t __attribute__((vector_size(64), aligned(8), may_alias));

__attribute__((target("avx512dq"))) void add_widest_round(std::span<const uint64_t> from,
                                                          uint64_t key, uint64_t mask,
                                                          uint64_t* to) {
  for (size_t i = 0; i < from.size(); i += 8) {
    const Eight x = (*reinterpret_cast<const Eight*>(&from[i]) + key) * kFirstFactor;
    Eight& sum = *reinterpret_cast<Eight*>(&to[i]);
    sum = (sum + (((x ^ (x >> 32)) * kSecondFactor) >> 32)) & mask;
  }
}

// Processors from before VBMI2 lower their clock for such products.
auto* round_for(size_t used) {
  constexpr size_t kFewestWidest = 24;
  return used >= kFewestWidest && __builtin_cpu_supports("avx512vbmi2") ? add_widest_round
                                                                        : add_wide_round;
}
#else
auto* round_for(size_t /*used*/) { return add_round; }
#endif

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
void Permutation::encrypt(Lanes& values, size_t used) const {
  constexpr size_t kFewestWide = 8;
  const bool wide = used >= kFewestWide && has_wide_vectors();
  const auto add = wide ? round_for(used) : add_round;
  const size_t count = wide ? round_up(static_cast<int64_t>(used), kFewestWide) : used;
  const uint64_t low_mask = (uint64_t{1} << low_bits_) - 1;
  const uint64_t high_mask = (uint64_t{1} << high_bits_) - 1;
  alignas(64) Lanes low;
  alignas(64) Lanes high;
  for (size_t i = 0; i < kLanes; i++) {
    low[i] = values[i] & low_mask;
    high[i] = values[i] >> low_bits_;
  }
  for (size_t round = 0; round < kRounds; round += 2) {
    add({low.data(), count}, keys_[round], high_mask, high.data());
    add({high.data(), count}, keys_[round + 1], low_mask, low.data());
  }
  for (size_t i = 0; i < kLanes; i++) values[i] = high[i] << low_bits_ | low[i];
}

// Cycle walking: a value outside [0, size) keeps a lane and is encrypted again.
void Permutation::apply(std::span<int64_t> positions) const {
  Lanes values{};
  std::array<size_t, kLanes> owners{};
  for (size_t next = 0, walking = 0; next < positions.size() || walking > 0;) {
    size_t used = walking;
    for (; used < kLanes && next < positions.size(); used++, next++) {
      owners[used] = next;
      values[used] = positions[next];
    }
    encrypt(values, used);
    walking = 0;
    for (size_t i = 0; i < used; i++) {
      const uint64_t value = values[i];
      positions[owners[i]] = static_cast<int64_t>(value);
      owners[walking] = owners[i];
      values[walking] = value;
      walking += size_t{value >= size_};
    }
  }
}

}  // namespace sampletrack
