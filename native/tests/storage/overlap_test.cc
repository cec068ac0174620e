#include "storage/overlap.h"

#include <gtest/gtest.h>

#include <numeric>
#include <set>
#include <thread>

namespace sampletrack::test {
namespace {

std::thread::id after_a_wait(int64_t i) {
  std::this_thread::sleep_for(std::chrono::milliseconds(5 - i % 3));
  return std::this_thread::get_id();
}

TEST(Overlap, CallsThatWaitGoToOtherThreadsAndAreUsedInOrder) {
  std::vector<int64_t> order;
  std::set<std::thread::id> makers;
  for_each_overlapped(200, after_a_wait, [&](int64_t i, std::thread::id maker) {
    order.push_back(i);
    makers.insert(maker);
  });
  EXPECT_TRUE(order.size() == 200 && std::ranges::is_sorted(order));
  EXPECT_GT(makers.size(), 4);
}

TEST(Overlap, TheFirstErrorInOrderIsTheOneThrown) {
  int64_t used = 0;
  const auto make = [](int64_t i) {
    after_a_wait(i);
    return i < 30 ? i : throw std::out_of_range(std::to_string(i));
  };
  try {
    for_each_overlapped(200, make, [&used](int64_t, int64_t) { used++; });
  } catch (const std::out_of_range& error) {
    EXPECT_STREQ(error.what(), "30");
  }
  EXPECT_EQ(used, 30);
}

TEST(Overlap, AnInterruptEndsCallsThatWouldWaitForEver) {
  std::atomic<bool> stuck = false;
  const InterruptScope scope([&stuck] {
    if (stuck) throw std::domain_error("interrupted");
  });
  std::promise<void> never;
  const auto make = [&stuck, future = never.get_future().share()](int64_t i) {
    if (i < 100) return after_a_wait(i);
    stuck = true;
    wait_for(future);
    return after_a_wait(i);
  };
  EXPECT_THROW(for_each_overlapped(200, make, [](int64_t, std::thread::id) {}), std::domain_error);
}

}  // namespace
}  // namespace sampletrack::test
