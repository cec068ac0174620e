// Memory for the bodies of answers.
#pragma once

#include <memory>
#include <utility>

#include "base/buffer_pool.h"

namespace sampletrack {

// Large ones are recycled, until none of them is in use. Any thread may take one.
class Bodies {
 public:
  static constexpr int64_t kLarge = 256 << 10;

  std::shared_ptr<char[]> take(int64_t bytes) {
    if (bytes < kLarge) return std::make_unique_for_overwrite<char[]>(bytes);
    constexpr size_t kMostIdle = 64;
    auto pool = pool_.get(kMostIdle, false);
    const auto both = std::make_shared<std::pair<decltype(pool), Buffer>>(pool, pool->take(bytes));
    return {both, reinterpret_cast<char*>(both->second.get())};
  }

 private:
  SharedBufferPool pool_;
};

}  // namespace sampletrack
