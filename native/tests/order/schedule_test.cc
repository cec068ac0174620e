// The schedule against plain definitions.
#include "order/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "order/permutation.h"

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
    return Schedule(4, {0, true, 1, 2, 2}, std::make_shared<DrawnOrder>(4, order));
  };
  EXPECT_EQ(with({3, 3, 0, 1, 2}).step({0, 0}).indices, (Indices{3, 1}));
  EXPECT_THROW(with({}), ArgumentError);
  EXPECT_THROW(with({0, 4}), ArgumentError);
  EXPECT_THROW(with({0, 1}).settle({0, 3}), ArgumentError);
}

// It holds no array, so it could be of any length.
class EveryThird : public Selection {
 public:
  int64_t length() const override { return int64_t{1} << 40; }
  void look_up(int64_t epoch, std::span<int64_t> positions) const override {
    for (int64_t& position : positions) position = 3 * position + epoch % 3;
  }
  bool contains(int64_t /*index*/) const override { return true; }
};

TEST(Schedule, ALazySelectionIsShardedAndFilledFromItsNextEpoch) {
  const auto selection = std::make_shared<EveryThird>();
  const int64_t end = selection->length();
  const Schedule schedule(3 * end, {0, true, 1, 2, 2, LastBatch::kFill}, selection);
  const Step step = schedule.step({0, end - 2});
  EXPECT_EQ(step.indices, (Indices{3 * (end - 1), 3 * 1 + 1}));
  EXPECT_EQ(step.next, (Cursor{1, 2}));
}

}  // namespace
}  // namespace sampletrack::test
