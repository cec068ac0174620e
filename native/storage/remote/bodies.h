// Memory for the bodies of answers.
#pragma once

#include <memory>
#include <mutex>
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
    std::unique_lock lock(mutex_);
    auto pool = pool_.lock();
    if (!pool) pool_ = pool = std::make_shared<BufferPool>(kMostIdle, false);
    lock.unlock();
    const auto both = std::make_shared<std::pair<decltype(pool), Buffer>>(pool, pool->take(bytes));
    return {both, reinterpret_cast<char*>(both->second.get())};
  }

 private:
  std::mutex mutex_;
  std::weak_ptr<BufferPool> pool_;
};

}  // namespace sampletrack
