// Blocks of pinned or GPU memory, which go round among the batches that are read ahead.
#pragma once

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "base/blocks.h"
#include "gpu/driver.h"

namespace sampletrack::gpu {

// Only add() and the destructor call the driver, which the reading threads cannot.
template <typename Memory>
class Shelf : public std::enable_shared_from_this<Shelf<Memory>> {
 public:
  Shelf(int device_id, int64_t most_bytes) : context_(device_id), room_(most_bytes) {}
  Shelf(const Shelf&) = delete;
  Shelf& operator=(const Shelf&) = delete;
  ~Shelf() {
    const Context::Scope scope(context_);
    blocks_.clear();
  }

  // The fitting one that has been idle longest, or null. It comes back when it is let go of.
  std::shared_ptr<Memory> take(int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    // While one of its own size can be added, a far larger one is kept for a batch that needs it.
    const int64_t own = capacity_for(bytes);
    auto block = std::ranges::find_if(blocks_, [=](const Block& one) {
      return !one.lent && one.capacity >= bytes && one.capacity <= 2 * own;
    });
    if (block == blocks_.end() && room_ < own) {
      block = std::ranges::find_if(
          blocks_, [=](const Block& one) { return !one.lent && one.capacity >= bytes; });
    }
    if (block == blocks_.end()) return nullptr;
    block->lent = true;
    return {&block->memory, [self = this->shared_from_this(), block](Memory* /*memory*/) {
              const std::scoped_lock again(self->mutex_);
              block->lent = false;
              self->blocks_.splice(self->blocks_.end(), self->blocks_, block);
            }};
  }

  // Adds one that fits, if there is room once idle ones have been freed. One thread calls this.
  void add(int64_t bytes) {
    const int64_t capacity = capacity_for(bytes);
    if (!make_room(capacity)) return;
    try {
      std::list<Block> added;
      added.emplace_back(capacity);
      room_ -= capacity;
      const std::scoped_lock lock(mutex_);
      blocks_.splice(blocks_.end(), added);
    } catch (const CudaError&) {  // The machine has no more, and batches can do without.
      room_ = 0;
    }
  }

  bool has(const std::byte* data) const {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(blocks_,
                               [=](const Block& one) { return one.memory.data() == data; });
  }

 private:
  struct Block {
    explicit Block(int64_t capacity) : memory(capacity), capacity(capacity) {}

    Memory memory;
    int64_t capacity;
    bool lent = false;
  };

  // The slack lets batches of varying size share blocks.
  static int64_t capacity_for(int64_t bytes) { return round_up(bytes + bytes / 4 + 1, kBlock); }

  // Freeing waits for the whole GPU, so it takes a block that has been outgrown to be worth it.
  bool make_room(int64_t capacity) {
    std::list<Block> freed;
    const std::scoped_lock lock(mutex_);
    const auto is_spare = [=](const Block& one) { return !one.lent && one.capacity < capacity; };
    int64_t spare = 0;
    for (const Block& one : blocks_) spare += is_spare(one) ? one.capacity : 0;
    if (room_ + spare < capacity) return false;
    while (room_ < capacity) {
      freed.splice(freed.end(), blocks_, std::ranges::find_if(blocks_, is_spare));
      room_ += freed.back().capacity;
    }
    return true;
  }

  Context context_;
  std::atomic<int64_t> room_;
  mutable std::mutex mutex_;
  std::list<Block> blocks_;
};

}  // namespace sampletrack::gpu
