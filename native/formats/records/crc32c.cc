#include "formats/records/crc32c.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>
#include <cstring>

#include "base/wide.h"

namespace sampletrack {
namespace {

// Polynomials have their highest term in the lowest bit.
constexpr uint32_t times_x(uint32_t value) { return value >> 1 ^ (value & 1) * 0x82F63B78; }

constexpr uint32_t after_zeros(uint32_t crc, size_t bytes) {
  for (size_t bit = 0; bit < 8 * bytes; bit++) crc = times_x(crc);
  return crc;
}

uint32_t extend_bytewise(uint32_t crc, std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t i = 0; i < table.size(); i++) table[i] = after_zeros(i, 1);
    return table;
  }();
  for (const char byte : bytes) crc = crc >> 8 ^ kTable[(crc ^ static_cast<uint8_t>(byte)) & 0xFF];
  return crc;
}

#ifdef __x86_64__
constexpr size_t kStrandBytes = 512;

// As if a strand of zeros followed. That is linear, so each byte has a table.
uint32_t past_a_strand(uint64_t crc) {
  static constexpr auto kTables = [] {
    std::array<std::array<uint32_t, 256>, 4> tables{};
    uint32_t factor = after_zeros(1U << 31, kStrandBytes);
    for (uint32_t bit = 32; bit-- > 0; factor = times_x(factor)) {
      for (uint32_t byte = 0; byte < 256; byte++)
        tables[bit / 8][byte] ^= factor * (byte >> bit % 8 & 1);
    }
    return tables;
  }();
  return kTables[0][crc & 0xFF] ^ kTables[1][crc >> 8 & 0xFF] ^ kTables[2][crc >> 16 & 0xFF] ^
         kTables[3][crc >> 24 & 0xFF];
}

SAMPLETRACK_WIDE uint64_t extend_by_word(uint64_t crc, const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return __builtin_ia32_crc32di(crc, word);
}

// The instruction takes three cycles and can start in each, so three strands go side by side.
SAMPLETRACK_WIDE uint32_t extend_by_words(uint64_t crc, std::string_view& bytes) {
  for (; bytes.size() >= 3 * kStrandBytes; bytes.remove_prefix(3 * kStrandBytes)) {
    uint64_t second = 0;
    uint64_t third = 0;
    for (size_t at = 0; at < kStrandBytes; at += 8) {
      crc = extend_by_word(crc, &bytes[at]);
      second = extend_by_word(second, &bytes[at + kStrandBytes]);
      third = extend_by_word(third, &bytes[at + 2 * kStrandBytes]);
    }
    crc = past_a_strand(past_a_strand(crc) ^ second) ^ third;
  }
  size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) crc = extend_by_word(crc, &bytes[at]);
  bytes.remove_prefix(at);
  return static_cast<uint32_t>(crc);
}

// Carry-less products move four lanes of 64 bytes on by their own length, onto the bytes there.
// What is left of them in the end has the checksum of all that they have passed.
__attribute__((target("avx512f,vpclmulqdq"))) uint32_t extend_by_lanes(uint32_t crc,
                                                                       std::string_view& bytes) {
  constexpr size_t kLanes = 4;
  constexpr size_t kStride = kLanes * sizeof(__m512i);
  if (bytes.size() < 2 * kStride) return crc;
  // x to the power of the stride's bits, plus 31 and less 33.
  constexpr int64_t kLow = after_zeros(1, kStride);
  constexpr int64_t kHigh = after_zeros(1, kStride - 8);
  const __m512i factors = _mm512_set4_epi64(kHigh, kLow, kHigh, kLow);
  __m512i lanes[kLanes];  // NOLINT(*-avoid-c-arrays): std::array would drop its attributes.
  std::memcpy(lanes, bytes.data(), kStride);
  lanes[0][0] ^= crc;
  for (bytes.remove_prefix(kStride); bytes.size() >= kStride; bytes.remove_prefix(kStride)) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kLanes; i++) {
      lanes[i] = _mm512_clmulepi64_epi128(lanes[i], factors, 0x00) ^
                 _mm512_clmulepi64_epi128(lanes[i], factors, 0x11) ^
                 _mm512_loadu_si512(&bytes[i * sizeof(__m512i)]);
    }
  }
  std::array<char, kStride> left{};
  std::memcpy(left.data(), lanes, kStride);
  std::string_view all(left.data(), kStride);
  return extend_by_words(0, all);
}
#endif

}  // namespace

uint32_t crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq")) {
    crc = extend_by_lanes(crc, bytes);
  }
  if (has_wide_vectors()) crc = extend_by_words(crc, bytes);
#endif
  return ~extend_bytewise(crc, bytes);
}

}  // namespace sampletrack
