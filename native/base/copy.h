// Copies into a batch, which nothing reads again soon.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace sampletrack {

// From this size, a copy is quicker if it does not first fetch the lines that it overwrites.
constexpr int64_t kLongCopy = 32 << 10;

// It has nothing to clean up, so a signal's handler may jump out of it.
void copy_past_cache(std::byte* out, const std::byte* from, int64_t count);

inline void copy_to_batch(std::byte* out, const std::byte* from, int64_t count) {
  if (count >= kLongCopy) return copy_past_cache(out, from, count);
  if (count > 0) std::memcpy(out, from, count);
}

}  // namespace sampletrack
