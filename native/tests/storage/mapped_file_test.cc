// Faults in a mapped file, on many threads.
#include "storage/local/mapped_file.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <latch>
#include <thread>
#include <vector>

#include "base/blocks.h"
#include "support/files.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

// The file has kept only the start of what is mapped.
class ShrunkFile : public testing::Test {
 protected:
  static constexpr int64_t kBytes = 256 << 10;

  ShrunkFile() {
    data_.write("x", noise(kBytes, 0));
    mapped_ = std::make_unique<MappedFile>(LocalFile(Folder(data_.path()), "x"));
    data_.truncate("x", kBlock);
  }

  void expect_an_error_only_past_the_end() const {
    ASSERT_TRUE(MappedFile::is_guarded());
    std::string bytes(100, '\0');
    const Bytes out = std::as_writable_bytes(std::span(bytes));
    EXPECT_EQ(error_of([&] { mapped_->read(kBytes - 100, out); }),
              "it shrank while it was being read");
    mapped_->read(0, out);
    EXPECT_EQ(bytes, noise(100, 0));
  }

  Scratch data_;
  std::unique_ptr<MappedFile> mapped_;
};

TEST_F(ShrunkFile, LongAndShortRangesAreCopiedUntilOnePassesTheEnd) {
  constexpr int64_t kLong = 40001;
  const std::string kept = noise(2 * kLong, 1);
  data_.write("x", kept);
  ASSERT_TRUE(MappedFile::is_guarded());
  for (const Purpose purpose : {Purpose::kForABatch, Purpose::kToParse}) {
    std::string bytes(3 * kLong + 200, '\0');
    std::vector<Range> ranges;
    std::string expected;
    for (const int64_t count : {int64_t{70}, kLong, kLong, int64_t{130}, kLong}) {
      const int64_t offset = 7 * std::ssize(ranges);
      ranges.push_back({offset, count, reinterpret_cast<std::byte*>(&bytes[expected.size()])});
      expected += kept.substr(offset, count);
    }
    mapped_->read_ranges(ranges, purpose);
    EXPECT_EQ(bytes, expected);
    ranges.back().offset = 2 * kLong - 100;
    EXPECT_EQ(error_of([&] { mapped_->read_ranges(ranges, purpose); }),
              "it shrank while it was being read");
  }
}

TEST_F(ShrunkFile, ThreadsThatFaultTogetherEachGetTheirOwnError) {
  std::latch together(8);
  std::array<std::jthread, 8> threads;
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      together.arrive_and_wait();
      for (int i = 0; i < 200; i++) expect_an_error_only_past_the_end();
    });
  }
}

TEST_F(ShrunkFile, ThreadsBeyondTheHandlersTableAreUnguardedUntilOthersEnd) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer needs too much memory for this many threads";
#endif
  // This thread keeps its entry for good, so it takes one whether or not an earlier test did.
  ASSERT_TRUE(MappedFile::is_guarded());
  constexpr int kThreads = 1030;
  std::latch together(kThreads);
  std::atomic<int> guarded = 0;
  std::vector<std::jthread> threads(kThreads);
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      if (MappedFile::is_guarded()) guarded++;
      together.arrive_and_wait();
    });
  }
  threads.clear();
  EXPECT_EQ(guarded, 1023);
  const std::jthread later([this] { expect_an_error_only_past_the_end(); });
}

}  // namespace
}  // namespace sampletrack::test
