// The schedule, the checkpoint and the geometry of regions, against plain definitions.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "core/checkpoint.h"
#include "core/file.h"
#include "core/gather.h"
#include "core/order.h"
#include "core/spans.h"
#include "core/stored_array.h"
#include "support/files.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

using Indices = std::vector<int64_t>;

Indices order_of(int64_t size, int64_t seed, int64_t epoch) {
  Indices order(size);
  std::iota(order.begin(), order.end(), 0);
  Permutation(size, seed, epoch).apply(order);
  return order;
}

Indices sorted(Indices values) {
  std::ranges::sort(values);
  return values;
}

// Each shard's valid samples from `start` to the end of its epoch.
std::vector<Indices> deal_epoch(int64_t size, ScheduleOptions options, Cursor start) {
  std::vector<Indices> shards(options.num_shards);
  for (options.shard_id = 0; options.shard_id < options.num_shards; options.shard_id++) {
    const Schedule schedule(size, options);
    Cursor cursor = start;
    for (int64_t left = schedule.steps_left(start.position); left > 0; left--) {
      EXPECT_EQ(cursor.epoch, start.epoch);
      const Step step = schedule.step(cursor);
      EXPECT_EQ(std::ssize(step.indices), options.batch_size);
      for (size_t slot = 0; slot < step.indices.size(); slot++) {
        if (step.valid[slot] != 0) shards[options.shard_id].push_back(step.indices[slot]);
      }
      cursor = step.next;
    }
    EXPECT_EQ(cursor, (Cursor{start.epoch + 1, 0}));
  }
  return shards;
}

Indices joined(const std::vector<Indices>& shards) {
  Indices all;
  for (const Indices& shard : shards) all.insert(all.end(), shard.begin(), shard.end());
  return sorted(all);
}

TEST(Schedule, EverySampleComesOnceAndShardsHaveDalisLengths) {
  for (int64_t size = 1; size <= 26; size++) {
    Indices all(size);
    std::iota(all.begin(), all.end(), 0);
    for (int64_t shards = 1; shards <= std::min<int64_t>(size, 5); shards++) {
      for (const int64_t batch : {1, 3, 8}) {
        SCOPED_TRACE(concat(size, " samples, ", shards, " shards, batch ", batch));
        const auto dealt = deal_epoch(size, {7, true, 0, shards, batch}, {2, 0});
        EXPECT_EQ(joined(dealt), all);
        for (int64_t r = 0; r < shards; r++) {
          EXPECT_EQ(std::ssize(dealt[r]), (r + 1) * size / shards - r * size / shards);
        }
      }
    }
  }
}

TEST(Schedule, AnyPositionResumesOnAnyShardCount) {
  const Indices order = order_of(23, 7, 1);
  for (int64_t position = 0; position < 23; position++) {
    for (const int64_t shards : {1, 3, 4}) {
      EXPECT_EQ(joined(deal_epoch(23, {7, true, 0, shards, 2}, {1, position})),
                sorted({order.begin() + position, order.end()}));
    }
  }
}

TEST(Schedule, TheLastBatchIsPaddedFilledOrDropped) {
  const Indices first = order_of(5, 7, 0);
  const Indices second = order_of(5, 7, 1);
  const auto schedule = [](LastBatch last) { return Schedule(5, {7, true, 0, 1, 3, last}); };

  const Step padded = schedule(LastBatch::kPad).step({0, 3});
  EXPECT_EQ(padded.indices, (Indices{first[3], first[4], first[4]}));
  EXPECT_EQ(padded.valid, (std::vector<uint8_t>{1, 1, 0}));
  const Step filled = schedule(LastBatch::kFill).step({0, 3});
  EXPECT_EQ(filled.indices, (Indices{first[3], first[4], second[0]}));
  EXPECT_EQ(filled.next, (Cursor{1, 1}));
  EXPECT_EQ(schedule(LastBatch::kDrop).step({0, 0}).next, (Cursor{1, 0}));
  EXPECT_EQ(schedule(LastBatch::kDrop).epoch_size(), 3);
}

TEST(Schedule, ASamplersOrderIsShardedAndChecked) {
  const auto with = [](const Indices& order) {
    return Schedule(4, {0, true, 1, 2, 2}, std::make_shared<Indices>(order));
  };
  EXPECT_EQ(with({3, 3, 0, 1, 2}).step({0, 0}).indices, (Indices{3, 1}));
  EXPECT_THROW(with({}), ArgumentError);
  EXPECT_THROW(with({0, 4}), ArgumentError);
  EXPECT_THROW(with({0, 1}).settle({0, 3}), ArgumentError);
}

const std::string kSaved = "sampletrack 1 seed 7 size 40 fingerprint 00ff epoch 3 position 12 end";

TEST(Checkpoint, ItsTextIsPinnedAndAnyCutOrAdditionIsRefused) {
  EXPECT_EQ((Checkpoint{7, 40, "00ff", {3, 12}}).serialize(), kSaved);
  EXPECT_EQ(Checkpoint::parse(kSaved).cursor, (Cursor{3, 12}));
  for (size_t size = 0; size < kSaved.size(); size++) {
    EXPECT_THROW(Checkpoint::parse(kSaved.substr(0, size)), ArgumentError) << size;
  }
  EXPECT_THROW(Checkpoint::parse(kSaved + " "), ArgumentError);
  EXPECT_TRUE(mentions(error_of([] { Checkpoint::parse("sampletrack 2 x"); }), {"upgrade"}));
}

TEST(Checkpoint, AnotherSeedOrDatasetIsRefusedWithBothValues) {
  const auto refusal = [](const Checkpoint& current) {
    return error_of([&] { Checkpoint::parse(kSaved).require_same_order(current); });
  };
  EXPECT_EQ(refusal({7, 40, "00ff", {}}), "");
  EXPECT_TRUE(mentions(refusal({8, 40, "00ff", {}}), {"seed=7", "seed=8"}));
  EXPECT_TRUE(mentions(refusal({Checkpoint::kNoShuffle, 40, "00ff", {}}), {"shuffle=False"}));
  EXPECT_TRUE(mentions(refusal({7, 40, "abcd", {}}), {"00ff", "abcd"}));
}

// A stored array, and a box that may reach outside it.
struct Cut {
  explicit Cut(uint64_t seed) {
    std::mt19937_64 random(seed);
    const auto below = [&random](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    constexpr std::array kTypes{"|u1", "<u2", ">u2", "<u4", ">u8"};
    Shape shape(below(5));
    for (int64_t& extent : shape) extent = 1 + below(5);
    // A long axis puts runs more than a block apart.
    if (!shape.empty() && below(3) == 0) shape[below(std::ssize(shape))] = 1500;
    file = noisy_npy(kTypes.at(below(5)), shape, seed, below(3) == 0);
    view = open_array(std::make_shared<TextSource>(file), "").view;
    for (const int64_t extent : shape) {
      const bool whole = extent < 10 && below(2) == 0;
      box.start.push_back(whole ? 0 : below(extent + 1) - 1);
      box.shape.push_back(whole ? extent : below(std::min<int64_t>(extent + 2, 30)));
    }
  }

  // One element at a time, with 9 outside the array.
  std::string expected(bool native_order) const {
    std::string out;
    for (int64_t element = 0; element < volume(box.shape); element++) {
      int64_t offset = view.offset;
      bool inside = true;
      int64_t rest = element;
      for (size_t d = box.shape.size(); d-- > 0; rest /= box.shape[d]) {
        const int64_t at = box.start[d] + rest % box.shape[d];
        inside = inside && at >= 0 && at < view.shape[d];
        offset += at * view.strides[d];
      }
      std::string value = inside ? file.substr(offset, view.dtype.size) : "\x09";
      if (inside && view.swapped && native_order) std::ranges::reverse(value);
      value.resize(view.dtype.size);
      out += value;
    }
    return out;
  }

  std::string gathered(const Source& source, const Box& part) const {
    std::string out(volume(part.shape) * view.dtype.size, '?');
    gather(source, view, part, 9, reinterpret_cast<std::byte*>(out.data()));
    return out;
  }

  std::string file;
  View view;
  Box box;
};

constexpr uint64_t kCuts = 600;

TEST(Geometry, GatherEqualsAnElementWiseCopy) {
  for (uint64_t seed = 0; seed < kCuts; seed++) {
    const Cut cut(seed);
    const TextSource file(cut.file);
    const std::string expected = cut.expected(true);
    ASSERT_TRUE(cut.gathered(file, cut.box) == expected) << seed;
    ASSERT_TRUE(cut.gathered(MemorySource(file, file.size()), cut.box) == expected) << seed;
  }
}

TEST(Geometry, SplitGivesBoundedConsecutivePieces) {
  for (uint64_t seed = 0; seed < kCuts; seed++) {
    const Cut cut(seed);
    const TextSource file(cut.file);
    const auto limit = static_cast<int64_t>(1 + seed % 50);
    std::string all;
    for (const Box& piece : split(cut.box, limit)) {
      ASSERT_LE(volume(piece.shape), limit) << seed;
      all += cut.gathered(file, piece);
    }
    ASSERT_TRUE(all == cut.expected(true)) << seed;
  }
}

TEST(Geometry, SpansAreBoundedAscendingAndSkipWholeBlocks) {
  for (uint64_t seed = 0; seed < kCuts; seed++) {
    SCOPED_TRACE(seed);
    const Cut cut(seed);
    const int64_t limit = int64_t{8} << seed % 14;
    std::string out(volume(cut.box.shape) * cut.view.dtype.size, '\0');
    fill(std::as_writable_bytes(std::span(out)), cut.view.dtype, 9);
    int64_t end = 0;
    for_each_span(cut.view, cut.box, limit, [&](const Span& span) {
      EXPECT_GE(span.offset, end);
      EXPECT_LE(span.length, std::max(limit, span.run));
      end = span.offset;
      span.for_each_run([&](int64_t from, int64_t to) {
        EXPECT_LT(span.offset + from - end, kBlock);
        end = span.offset + from + span.run;
        out.replace(to, span.run, cut.file, span.offset + from, span.run);
      });
      EXPECT_EQ(end, span.offset + span.length);
    });
    ASSERT_TRUE(out == cut.expected(false));
  }
}

}  // namespace
}  // namespace sampletrack::test
