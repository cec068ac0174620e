#include "base/copy.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>

#include "base/blocks.h"
#include "base/wide.h"

namespace sampletrack {
namespace {

#ifdef __x86_64__
// `out` starts a line.
SAMPLETRACK_WIDE void stream_lines(std::byte* out, const std::byte* from, int64_t count) {
  constexpr int64_t kLead = 32 * kCacheLine;
  for (int64_t at = 0; at < count; at += kCacheLine) {
    __builtin_prefetch(from + std::min(at + kLead, count));
    const auto* halves = reinterpret_cast<const __m256i*>(from + at);
    _mm256_stream_si256(reinterpret_cast<__m256i*>(out + at), _mm256_loadu_si256(halves));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(out + at) + 1, _mm256_loadu_si256(halves + 1));
  }
  _mm_sfence();
}
#else
void stream_lines(std::byte* out, const std::byte* from, int64_t count) {
  std::memcpy(out, from, count);
}
#endif

}  // namespace

void copy_past_cache(std::byte* out, const std::byte* from, int64_t count) {
  const int64_t head = std::min(-reinterpret_cast<intptr_t>(out) & (kCacheLine - 1), count);
  const int64_t lines = has_wide_vectors() ? (count - head) & -kCacheLine : 0;
  std::memcpy(out, from, head);
  if (lines > 0) stream_lines(out + head, from + head, lines);
  std::memcpy(out + head + lines, from + head + lines, count - head - lines);
}

}  // namespace sampletrack
