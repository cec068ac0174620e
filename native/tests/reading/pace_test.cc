#include "reading/pace.h"

#include <gtest/gtest.h>

namespace sampletrack::test {
namespace {

Gait after(Pace& pace, const Effort& effort) {
  for (int i = 0; i < 8; i++) pace.record(effort);
  return pace.gait();
}

TEST(Pace, ThreadsFollowTheLatencyAndGoOnceItHasGone) {
  Pace pace(2, 16, false);
  const Gait slow = after(pace, {{.working = 1, .waiting = 31}, 1000});
  EXPECT_EQ(slow.threads, 48);
  EXPECT_EQ(slow.batches_ahead, 6);
  EXPECT_TRUE(slow.prefetches && slow.holds_files);
  pace.record({{.working = 1, .waiting = 0.5}, 1000});
  const Gait warm = pace.gait();
  EXPECT_EQ(warm.threads, 2);
  EXPECT_FALSE(warm.wide || warm.prefetches || warm.holds_files || warm.batches_ahead > 0);
}

TEST(Pace, AStallOnBusyCoresIsNotSlowStorage) {
  Pace pace(2, 16, false);
  for (int i = 0; i < 20; i++) {
    pace.record({.usage = {.working = 1e-4, .waiting = i % 4 < 3 ? 0.1 : 0, .sleeps = 1}});
    EXPECT_FALSE(pace.gait().prefetches);
  }
  pace.record({.usage = {.working = 1e-4, .waiting = 0.1, .sleeps = 16}});
  EXPECT_TRUE(pace.gait().wide);
}

TEST(Pace, ABucketIsPrefetchedEvenAfterBatchesThatDidNotWait) {
  Pace pace(2, 16, true, true);
  const Gait gait = after(pace, {{.working = 1, .waiting = 0}, 1000});
  EXPECT_TRUE(gait.prefetches && gait.holds_files);
}

TEST(Pace, AColdDiskIsPrefetchedWithoutMoreThreads) {
  Pace pace(2, 16, false);
  const Gait gait = after(pace, {{.working = 1, .waiting = 0.5, .disk_bytes = 100}, 1000});
  EXPECT_TRUE(gait.prefetches && !gait.wide);
}

TEST(Pace, APipelineWithManyThreadsStillPrefetches) {
  Pace pace(200, 16, true);
  EXPECT_TRUE(pace.gait().wide);
  const Gait gait = after(pace, {{.working = 1, .waiting = 31}, 1000});
  EXPECT_TRUE(gait.prefetches && gait.threads >= 200);
}

TEST(Pace, WhatIsReadAheadFitsTheBoundOnMemory) {
  Pace pace(2, 1, true);
  EXPECT_EQ(pace.gait().batches_ahead, 0);  // until a batch's size is known
  const Gait gait = after(pace, {{.working = 1, .waiting = 1e6}, 64 << 20});
  EXPECT_LE(gait.threads, 256);
  EXPECT_EQ(gait.batches_ahead, 7);
  pace.record({{.working = 1, .waiting = 1e6}, 1});
  EXPECT_EQ(pace.gait().batches_ahead, 7);
}

}  // namespace
}  // namespace sampletrack::test
