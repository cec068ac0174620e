#include "base/copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

namespace sampletrack {
namespace {

TEST(CopyPastCache, WritesItsRangeAndNoMoreAtAnyAlignment) {
  std::mt19937 random(0);  // NOLINT(cert-msc*)
  std::vector<std::byte> from(1000);
  std::ranges::generate(from, [&] { return static_cast<std::byte>(random() | 1); });
  for (int trial = 0; trial < 2000; trial++) {
    const auto [start, at, count] =
        std::array<size_t, 3>{random() % 99, random() % 99, random() % 400};
    std::vector<std::byte> out(500);
    std::vector<std::byte> expected = out;
    std::copy_n(&from[start], count, &expected[at]);
    copy_past_cache(&out[at], &from[start], static_cast<int64_t>(count));
    ASSERT_EQ(out, expected) << count << " bytes from " << start << " to " << at;
  }
}

}  // namespace
}  // namespace sampletrack
