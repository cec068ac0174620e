// What is recycled, and how much memory kept buffers hold.
#include "base/buffer_pool.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace sampletrack::test {
namespace {

TEST(BufferPool, RecyclesOnlyWhatNobodyHolds) {
  BufferPool pool;
  Buffer held = pool.take(1 << 20);
  const std::byte* address = held.get();
  const Buffer other = pool.take(1 << 20);
  EXPECT_NE(other.get(), address);
  held.reset();
  EXPECT_NE(pool.take(8 << 20).get(), address);
  EXPECT_EQ(pool.take((1 << 20) - 100).get(), address);
}

TEST(BufferPool, BuffersAreAlignedAndOutliveTheirPool) {
  for (const int64_t size : {1, 1000, 64 << 10, 3 << 20}) {
    const Buffer buffer = BufferPool().take(size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.get()) % 64, 0);
    std::memset(buffer.get(), 5, size);
    EXPECT_EQ(buffer.get()[size - 1], std::byte{5});
  }
}

TEST(BufferPool, KeepsMoreIdleBuffersOnlyWhileTheyAreSmall) {
  for (const auto& [size, expected] : {std::pair(256 << 10, 32), std::pair(4 << 20, 8)}) {
    BufferPool pool;
    std::vector<Buffer> all(32);
    for (Buffer& buffer : all) *(buffer = pool.take(size)) = std::byte{1};
    std::ranges::fill(all, nullptr);
    int reused = 0;
    for (Buffer& buffer : all) reused += std::to_integer<int>(*(buffer = pool.take(size)));
    EXPECT_EQ(reused, expected);
  }
}

constexpr uintptr_t kHugePage = 2 << 20;

TEST(BufferPool, KeptBuffersFillTheHugePagesThatTheyTouch) {
  for (const int64_t size : {64 << 10, 512 << 10, 1000000, 1900000, 2 << 20, 3700000, 17 << 20}) {
    BufferPool pool;
    std::vector<Buffer> kept(100 * kHugePage / size);
    std::set<uintptr_t> touched;
    for (Buffer& buffer : kept) {
      buffer = pool.take(size);
      const auto start = reinterpret_cast<uintptr_t>(buffer.get());
      for (auto page = start / kHugePage; page * kHugePage < start + size; page++) {
        touched.insert(page);
      }
    }
    EXPECT_LE(touched.size(), 125) << size;
  }
}

TEST(BufferPool, ABufferThatOutlivesItsPoolHoldsOnlyItsOwnPages) {
  constexpr int64_t kSize = 512 << 10;
  auto pool = std::make_unique<BufferPool>();
  std::byte* before = pool->take(kSize / 2).get();
  const Buffer kept = pool->take(kSize);
  std::byte* after = pool->take(kSize).get();
  std::memset(kept.get(), 5, kSize);
  pool.reset();
  const auto is_mapped = [](std::byte* page) { return ::msync(page, 1, MS_ASYNC) == 0; };
  EXPECT_FALSE(is_mapped(before) || is_mapped(after) || is_mapped(after + kHugePage));
  EXPECT_EQ(std::count(kept.get(), kept.get() + kSize, std::byte{5}), kSize);
}

}  // namespace
}  // namespace sampletrack::test
