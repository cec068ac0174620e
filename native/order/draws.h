// Random numbers that are a pure function of a few keys. Users' runs depend on them: never change
// them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "base/hash.h"

namespace sampletrack {

__extension__ using Wide = unsigned __int128;

class Draws {
 public:
  // `purpose` keeps apart those that have the same keys.
  Draws(std::string_view purpose, std::initializer_list<uint64_t> keys) {
    Hash hash;
    hash.add(purpose);
    for (const uint64_t key : keys) hash.add(key);
    state_ = hash.value();
  }

  uint64_t next() { return mix(state_ += kGoldenRatio); }
  // In [0, count).
  int64_t below(int64_t count) { return static_cast<int64_t>(Wide{next()} * count >> 64); }
  bool chance(double probability) {
    return static_cast<double>(next() >> 11) * 0x1p-53 < probability;
  }

 private:
  uint64_t state_;
};

}  // namespace sampletrack
