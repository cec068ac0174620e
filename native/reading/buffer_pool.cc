#include "reading/buffer_pool.h"

#include <sys/mman.h>

#include <cstdlib>
#include <deque>
#include <mutex>
#include <new>
#include <utility>

#include "core/file.h"

namespace sampletrack {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSmallestPooled = 64 << 10;
constexpr size_t kMostIdle = 8;

// Mapped directly, so that freeing returns the memory to the system whatever malloc's state.
class Block {
 public:
  explicit Block(int64_t capacity)
      : capacity_(capacity),
        mapping_(::mmap(nullptr, capacity + kHugePage, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (mapping_ == MAP_FAILED) {
      throw std::runtime_error(concat("cannot allocate ", capacity, " bytes for a batch"));
    }
    if (capacity >= kHugePage) ::madvise(data(), capacity, MADV_HUGEPAGE);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { ::munmap(mapping_, capacity_ + kHugePage); }

  int64_t capacity() const { return capacity_; }
  std::byte* data() const {
    const auto address = reinterpret_cast<intptr_t>(mapping_);
    return static_cast<std::byte*>(mapping_) + (round_up(address, kHugePage) - address);
  }

 private:
  int64_t capacity_;
  void* mapping_;
};

// The slack lets batches of varying size share blocks.
int64_t capacity_for(int64_t bytes) {
  return round_up(bytes + bytes / 8, bytes >= kHugePage / 4 ? kHugePage : kBlock);
}

}  // namespace

struct BufferPool::Shelf {
  std::mutex mutex;
  std::deque<std::shared_ptr<Block>> idle;  // the warmest in the CPU's cache comes first

  std::shared_ptr<Block> take(int64_t bytes) {
    const std::scoped_lock lock(mutex);
    for (auto it = idle.begin(); it != idle.end(); ++it) {
      if ((*it)->capacity() < bytes || (*it)->capacity() > 2 * capacity_for(bytes)) continue;
      auto block = std::move(*it);
      idle.erase(it);
      return block;
    }
    return nullptr;
  }

  void put(std::shared_ptr<Block> block) {
    const std::scoped_lock lock(mutex);
    idle.push_front(std::move(block));
    if (idle.size() > kMostIdle) idle.pop_back();
  }
};

BufferPool::BufferPool() : shelf_(std::make_shared<Shelf>()) {}

Buffer BufferPool::take(int64_t bytes) {
  if (bytes < kSmallestPooled) {
    constexpr int64_t kAlignment = 64;  // JAX copies anything less aligned
    void* memory = std::aligned_alloc(kAlignment, round_up(bytes + 1, kAlignment));
    if (memory == nullptr) throw std::bad_alloc();
    return {static_cast<std::byte*>(memory), [](std::byte* data) { std::free(data); }};
  }
  auto block = shelf_->take(bytes);
  if (!block) block = std::make_shared<Block>(capacity_for(bytes));
  std::byte* data = block->data();
  return {data, [home = std::weak_ptr(shelf_), block = std::move(block)](std::byte*) mutable {
            if (const auto shelf = home.lock()) shelf->put(std::move(block));
          }};
}

}  // namespace sampletrack
