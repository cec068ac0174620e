// The reader's checkpoint, as one line of text that is the same on every shard.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/schedule.h"

namespace sampletrack {

struct Checkpoint {
  static constexpr int64_t kNoShuffle = -1;

  int64_t seed = kNoShuffle;
  int64_t size = 0;
  std::string fingerprint;
  Cursor cursor;

  std::string serialize() const;
  static Checkpoint parse(std::string_view text);

  // Throws, with both values, unless `current` reads the same data in the same order.
  void require_same_order(const Checkpoint& current) const;
};

}  // namespace sampletrack
