#include "formats/starts.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace sampletrack {
namespace {

TEST(Starts, GroupsNumbersInOrderAmongFewOrManyGroupsSomeOfThemEmpty) {
  using Found = std::array<int64_t, 3>;  // a group, a slot, and a place in the group
  std::mt19937 random(0);                // NOLINT(cert-msc*)
  for (int trial = 0; trial < 300; trial++) {
    std::vector<int64_t> counts(1 + random() % (trial % 2 == 0 ? 5 : 500));
    std::vector<Found> places;
    for (int64_t group = 0; group < std::ssize(counts); group++) {
      counts[group] = static_cast<int64_t>(random() % 4);
      for (int64_t i = 0; i < counts[group]; i++) places.push_back({group, 0, i});
    }
    std::vector<int64_t> numbers(places.empty() ? 0 : random() % 20);
    std::vector<Found> expected;
    for (int64_t slot = 0; slot < std::ssize(numbers); slot++) {
      numbers[slot] = static_cast<int64_t>(random() % places.size());
      expected.emplace_back(places[numbers[slot]])[1] = slot;
    }
    std::ranges::sort(expected);
    std::vector<Found> found;
    EXPECT_TRUE(Starts::of_counts(counts).for_each_group(numbers, [&](int64_t group, auto members) {
      const bool is_new = found.empty() || found.back()[0] < group;
      for (const auto& one : members) found.push_back({group, one.slot, one.within});
      return is_new;
    }));
    ASSERT_EQ(found, expected);
  }
}

}  // namespace
}  // namespace sampletrack
