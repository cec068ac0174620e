// The units that storage and memory are aligned to.
#pragma once

#include <cstdint>

namespace sampletrack {

constexpr int64_t kCacheLine = 64;

// What O_DIRECT and cuFile require of offsets, lengths and addresses.
constexpr int64_t kBlock = 4096;

constexpr int64_t round_down(int64_t value, int64_t unit) { return value / unit * unit; }
constexpr int64_t round_up(int64_t value, int64_t unit) {
  return round_down(value + unit - 1, unit);
}

}  // namespace sampletrack
