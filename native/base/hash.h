// Hashes behind the order and the fingerprint. Users store what they produce: never change them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace sampletrack {

constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

// A bijection with full avalanche; the constants are SplitMix64's.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

class Hash {
 public:
  void add(uint64_t value) { state_ = mix((state_ + kGoldenRatio) ^ value); }

  void add(std::string_view text) {
    add(text.size());
    for (; text.size() >= 8; text.remove_prefix(8)) {
      uint64_t word = 0;
      std::memcpy(&word, text.data(), 8);
      add(std::endian::native == std::endian::little ? __builtin_bswap64(word) : word);
    }
    uint64_t rest = 0;
    for (const char c : text) rest = rest << 8 | static_cast<uint8_t>(c);
    if (!text.empty()) add(rest);
  }

  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 0;
};

}  // namespace sampletrack
