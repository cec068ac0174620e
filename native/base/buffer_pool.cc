#include "base/buffer_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <new>
#include <utility>

#include "base/blocks.h"
#include "base/fork.h"
#include "base/source.h"

namespace sampletrack {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSmallestSlab = 16 * kHugePage;
constexpr int64_t kSmallestPooled = 64 << 10;

// Pages of its own, so that freeing returns them to the system whatever malloc's state.
class Block {
 public:
  Block() = default;
  Block(Block&& other) noexcept : pages_(std::exchange(other.pages_, {})) {}
  Block& operator=(Block&& other) noexcept {
    std::swap(pages_, other.pages_);
    return *this;
  }
  ~Block() {
    if (!pages_.empty()) ::munmap(pages_.data(), pages_.size());
  }

  // Starts at a huge page, and has at least `bytes` in whole ones.
  static Block map(int64_t bytes) {
    const int64_t capacity = round_up(bytes, kHugePage);
    void* start = ::mmap(nullptr, capacity + kHugePage, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
      throw std::runtime_error(concat("cannot allocate ", bytes, " bytes for a batch"));
    }
    Block all({static_cast<std::byte*>(start), static_cast<size_t>(capacity + kHugePage)});
    const auto address = reinterpret_cast<intptr_t>(start);
    const Block unaligned = all.cut(round_up(address, kHugePage) - address);
    Block aligned = all.cut(capacity);
    ::madvise(aligned.data(), capacity, MADV_HUGEPAGE);
    return aligned;
  }

  // Gives up the first `bytes`, which are whole pages.
  Block cut(int64_t bytes) {
    return Block(std::exchange(pages_, pages_.subspan(bytes)).first(bytes));
  }

  int64_t capacity() const { return std::ssize(pages_); }
  std::byte* data() const { return pages_.data(); }

 private:
  explicit Block(Bytes pages) : pages_(pages) {}

  Bytes pages_;
};

}  // namespace

struct BufferPool::Shelf {
  size_t most_idle = 0;
  bool has_slack = false;
  int64_t few_bytes = 0;
  std::deque<std::shared_ptr<Block>> idle;  // the warmest in the CPU's cache comes first
  // A huge page is resident as a whole once it is touched. Blocks are cut from this end to end, so
  // that they share huge pages and leave none of them half empty.
  Block slab;

  std::shared_ptr<Block> take(int64_t bytes) {
    const std::scoped_lock lock(fork_safe_mutex(this));
    for (auto it = idle.begin(); it != idle.end(); ++it) {
      if ((*it)->capacity() < bytes || (*it)->capacity() > 2 * bytes) continue;
      auto block = std::move(*it);
      idle.erase(it);
      return block;
    }
    const int64_t capacity = round_up(bytes + (has_slack ? bytes / 8 : 0), ::getpagesize());
    if (slab.capacity() < capacity) slab = Block::map(std::max(capacity, kSmallestSlab));
    return std::make_shared<Block>(slab.cut(capacity));
  }

  void put(std::shared_ptr<Block> block) {
    const std::scoped_lock lock(fork_safe_mutex(this));
    idle.push_front(std::move(block));
    int64_t bytes = 0;
    for (size_t i = 0; i < idle.size(); i++) {
      bytes += idle[i]->capacity();
      if (i >= most_idle && bytes > few_bytes) idle.resize(i);
    }
  }
};

BufferPool::BufferPool(size_t most_idle, bool has_slack, int64_t few_bytes)
    : shelf_(std::make_shared<Shelf>()) {
  shelf_->most_idle = most_idle;
  shelf_->has_slack = has_slack;
  shelf_->few_bytes = few_bytes;
}

Buffer BufferPool::take(int64_t bytes) {
  if (bytes < kSmallestPooled) {
    constexpr int64_t kAlignment = 64;  // JAX copies anything less aligned
    void* memory = std::aligned_alloc(kAlignment, round_up(bytes + 1, kAlignment));
    if (memory == nullptr) throw std::bad_alloc();
    return {static_cast<std::byte*>(memory), [](std::byte* data) { std::free(data); }};
  }
  auto block = shelf_->take(bytes);
  std::byte* data = block->data();
  return {data, [home = std::weak_ptr(shelf_), block = std::move(block)](std::byte*) mutable {
            if (const auto shelf = home.lock()) shelf->put(std::move(block));
          }};
}

std::shared_ptr<BufferPool> SharedBufferPool::get(size_t most_idle, bool has_slack) {
  const std::scoped_lock lock(mutex_);
  auto pool = pool_.lock();
  if (!pool) pool_ = pool = std::make_shared<BufferPool>(most_idle, has_slack);
  return pool;
}

}  // namespace sampletrack
