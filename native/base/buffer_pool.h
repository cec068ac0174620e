// Recycled batch memory. Fresh pages cost more to fault in than a cached file costs to read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

namespace sampletrack {

// It returns to its pool when the last owner lets go, and may outlive the pool.
using Buffer = std::shared_ptr<std::byte>;

class BufferPool {
 public:
  // More than `most_idle` are kept while they come to at most `few_bytes`.
  // With `has_slack`, a buffer is made a little larger, so that later ones of varying size fit it.
  explicit BufferPool(size_t most_idle = 8, bool has_slack = true, int64_t few_bytes = 12 << 20);
  Buffer take(int64_t bytes);

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
};

// One pool for all its users, which ends with the last of them. Any thread may ask for it.
class SharedBufferPool {
 public:
  std::shared_ptr<BufferPool> get(size_t most_idle, bool has_slack = true);

 private:
  std::mutex mutex_;
  std::weak_ptr<BufferPool> pool_;
};

}  // namespace sampletrack
