// Which path serves a batch, on a store whose speed and health the test decides.
#include <gtest/gtest.h>

#include <array>

#include "listing/resolve.h"
#include "reading/reader.h"
#include "support/files.h"
#include "support/memory_store.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

// Fast, general and prefetched.
using Counts = std::array<int64_t, 3>;

class Paths : public testing::Test {
 protected:
  static constexpr int64_t kBytes = 40000;
  static constexpr Usage kAtHand{.working = 1, .waiting = 0};
  static constexpr Usage kSlow{.working = 1, .waiting = 31, .sleeps = 4};

  Paths() {
    for (int i = 0; i < 8; i++) store_->write(numbered(i, "_x.npy"), noisy_npy("|u1", {kBytes}, i));
    store_->write("y.npy", noisy_npy("|u1", {8, kBytes}, 0));
    options_.data.file_root = store_->location();
    options_.data.fields = {"*_x.npy", "y.npy"};
    options_.schedule = {.shuffle = false, .batch_size = 2};
    options_.read_ahead = 0;
    options_.assumed_usage = kAtHand;
  }

  std::vector<Counts> read(int batches) const {
    Reader reader(options_);
    for (int i = 0; i < batches; i++) reader.next();
    std::vector<Counts> all;
    for (const auto& [fast, general, prefetched] : reader.path_counts()) {
      all.push_back({fast, general, prefetched});
    }
    return all;
  }

  std::shared_ptr<MemoryStore> store_ = MemoryStore::create();
  ReaderOptions options_;
};

TEST_F(Paths, ForTheGpuAPatchOfShortRunsIsReadAheadAndOneOfLongRunsIsLeftInItsFile) {
  store_->write("z.npy", noisy_npy("|u1", {2, 40, 3000}, 0));
  options_.data.fields = {"z.npy"};
  options_.batch.cut_fields = {0};
  options_.batch.defer_from = 1000;
  for (const auto& [width, deferred] : {std::pair(999, 0), std::pair(1000, 2)}) {
    options_.batch.crop = {{30, width}, {-2, -1}, 0};
    EXPECT_EQ(Reader(options_).next().columns[0].deferred.size(), deferred);
  }
}

TEST_F(Paths, TinyFilesAtRestAreOpenedOnlyOnceTheyHaveChanged) {
  options_.data.fields = {"*_label.npy"};
  options_.schedule.batch_size = 4;
  options_.threads = 1;
  for (const bool at_rest : {true, false}) {
    store_->writes_at_rest = at_rest;
    const auto write = [&](int i, const char* label) {
      store_->write(numbered(i, "_label.npy"), npy("|u1", {2}, label));
    };
    for (int i = 0; i < 4; i++) write(i, "ab");
    Reader reader(options_);
    const auto epoch = [&] {
      store_->opens = 0;
      const Batch batch = reader.next();
      return std::pair(std::string(reinterpret_cast<char*>(batch.columns[0].host.get()), 8),
                       store_->opens.load());
    };
    using Seen = std::pair<std::string, int64_t>;
    for (int i = 0; i < 2; i++) EXPECT_EQ(epoch(), Seen("abababab", 4));  // The first is cold.
    EXPECT_EQ(epoch(), Seen("abababab", at_rest ? 0 : 4));
    write(2, "cd");
    EXPECT_EQ(epoch(), Seen("ababcdab", at_rest ? 1 : 4));
    EXPECT_EQ(epoch(), Seen("ababcdab", at_rest ? 0 : 4));
  }
}

TEST_F(Paths, AConcatenationReadsEachPartFromItsOwnStore) {
  const auto other = MemoryStore::create();
  other->write("y.npy", npy("|u1", {1, kBytes}, std::string(kBytes, 'b')));
  options_.data.fields = {"y.npy"};
  DatasetSpec second = options_.data;
  second.file_root = other->location();
  for (DatasetSpec* one : {&options_.data, &second}) resolve(*one, options_.access);
  options_.data.parts.push_back(second.parts[0]);
  options_.schedule.batch_size = 9;
  for (const bool fast : {true, false}) {
    options_.access.caching = fast ? Caching::kCached : Caching::kDirect;
    const Batch batch = Reader(options_).next();
    EXPECT_EQ(batch.paths[0].fast, int64_t{fast});
    const Column& column = batch.columns[0];
    EXPECT_EQ(std::count(column.host.get() + 8 * kBytes, column.host.get() + column.bytes,
                         std::byte{'b'}),
              kBytes);
  }
}

TEST_F(Paths, WhatIsAtHandTakesTheFastPathAndOnlyTheFirstBatchIsPrefetched) {
  EXPECT_EQ(read(8), (std::vector<Counts>{{8, 0, 1}, {8, 0, 1}}));
  EXPECT_EQ(store_->prefetched_ranges, 3);  // Two files, and two rows that adjoin.
}

TEST_F(Paths, EveryBatchIsPrefetchedFromASlowStore) {
  options_.assumed_usage = kSlow;
  EXPECT_EQ(read(8), (std::vector<Counts>{{8, 0, 8}, {8, 0, 8}}));
  EXPECT_EQ(store_->prefetched_ranges, 8 * 3);
}

TEST_F(Paths, ARegionIsPrefetchedOnceItIsLocated) {
  options_.assumed_usage = kSlow;
  options_.region.emplace().shape = {100};
  options_.batch.cut_fields = {0, 1};
  EXPECT_EQ(read(4), (std::vector<Counts>{{0, 4, 4}, {0, 4, 4}}));
  EXPECT_EQ(store_->prefetched_ranges, 4 * (2 + 4));  // The files' headers come first.
}

TEST_F(Paths, ABatchOpensEachFileOnceWhateverItsFieldsAndPasses) {
  for (int i = 0; i < 8; i++) {
    const std::string array = noisy_npy("|u1", {kBytes + i}, i);
    store_->write(numbered(i, ".npz"), npz({{"a.npy", array}, {"b.npy", array}}, false));
  }
  options_.data.fields = {"*.npz:a", "*.npz:b", "*_x.npy", "y.npy"};
  for (const Usage& usage : {kAtHand, kSlow}) {
    options_.assumed_usage = usage;
    Reader reader(options_);
    const int64_t before = store_->opens;
    for (int i = 0; i < 8; i++) reader.next();
    EXPECT_EQ(store_->opens - before, 8 * (2 + 2 + 1));
  }
}

// Here the waits are real and are measured. On busy cores, that can take more batches.
TEST_F(Paths, OneThreadKeepsManyOpensOfASlowStoreInFlight) {
  for (int i = 8; i < 64; i++) store_->write(numbered(i, "_x.npy"), noisy_npy("|u1", {kBytes}, i));
  options_.data.fields = {{"*_x.npy"}};
  options_.read_ahead = 2;
  options_.assumed_usage.reset();
  Reader reader(options_);
  store_->slow = true;
  for (int i = 0; i < 100 || (i < 2000 && store_->most_opening <= 8); i++) reader.next();
  EXPECT_GT(store_->most_opening, 8);  // more than three batches have
}

TEST_F(Paths, OneOddFileCostsItsOwnFieldOnlyItsOwnBatch) {
  store_->write(numbered(5, "_x.npy"), noisy_npy("|u1", {kBytes + 1}, 0) + " ");
  EXPECT_EQ(read(8), (std::vector<Counts>{{6, 2, 1}, {8, 0, 1}}));
}

TEST_F(Paths, FilesOfManyShapesAreReadTwiceOnlyInTheFirstBatch) {
  for (int i = 0; i < 64; i++) store_->write(numbered(i, "_v.npy"), noisy_npy("|u1", {9 + i}, i));
  options_.data.fields = {{"*_v.npy"}};
  options_.schedule.batch_size = 64;
  Reader reader(options_);
  reader.next();
  const int64_t before = store_->opens;
  for (int i = 0; i < 20; i++) reader.next();
  EXPECT_LT(store_->opens - before, 21 * 64);
}

TEST_F(Paths, AStandInSendsEveryFieldDownTheGeneralPath) {
  store_->write(numbered(5, "_x.npy"), "damaged");
  options_.batch.mask_errors = true;
  EXPECT_EQ(read(4), (std::vector<Counts>{{3, 1, 1}, {3, 1, 1}}));
}

TEST_F(Paths, AFaultOfTheStoreIsNeverMaskedAndLosesNothing) {
  options_.batch.mask_errors = true;
  Reader reader(options_);
  reader.next();
  store_->down = true;
  EXPECT_THROW(reader.next(), StoreError);
  store_->down = false;
  const Batch batch = reader.next();
  EXPECT_EQ(batch.step.indices, (std::vector<int64_t>{2, 3}));
  EXPECT_EQ(batch.step.valid, (std::vector<uint8_t>{1, 1}));
}

}  // namespace
}  // namespace sampletrack::test
