// A mixture's turns: their bound, and that they do not depend on how a place was reached.
#include "order/turns.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace sampletrack::test {
namespace {

std::vector<int64_t> some_weights(std::mt19937_64& random) {
  std::vector<int64_t> weights(1 + random() % 12);
  const uint64_t unit = random() % 2 == 0 ? 1 : 1000000007000000;
  for (int64_t& weight : weights) {
    const uint64_t most = uint64_t{1} << random() % 7;
    weight = static_cast<int64_t>((1 + random() % most) * unit + random() % unit);
  }
  return weights;
}

void expect_fair(const std::vector<int64_t>& weights, Wide time, const Turns::Turn& turn) {
  const auto total = std::accumulate(weights.begin(), weights.end(), int64_t{0});
  const int64_t weight = weights[turn.group];
  // Its count before the turn is at least its share rounded down, and after it at most rounded up.
  const Wide whole = time / total * weight;
  const Wide before = time % total * weight;
  EXPECT_TRUE(turn.number >= whole + before / total);
  EXPECT_TRUE(turn.number + 1 <= whole + (before + weight + total - 1) / total);
}

TEST(Turns, EachGroupHasItsShareRoundedAndAnyPlaceIsReachedDirectly) {
  std::mt19937_64 random(1);  // NOLINT(*-random-generator-seed,cert-msc*)
  for (int trial = 0; trial < 60; trial++) {
    const std::vector<int64_t> weights = some_weights(random);
    Turns in_order(weights, trial);
    std::vector<Turns::Turn> turns;
    std::vector<Wide> counts(weights.size());
    for (Wide time = 0; time < 3000; time++) {
      const auto& turn = turns.emplace_back(in_order.at(time));
      ASSERT_TRUE(turn.number == counts[turn.group]++);
      expect_fair(weights, time, turn);
    }
    Turns jumping(weights, trial);
    for (int jump = 0; jump < 20; jump++) {
      const size_t time = random() % turns.size();
      const auto turn = jumping.at(time);
      ASSERT_TRUE(turn.group == turns[time].group && turn.number == turns[time].number) << time;
    }
    const Wide far = Wide{random()} << 56;
    for (Wide time = far; time < far + 300; time++) expect_fair(weights, time, jumping.at(time));
  }
}

}  // namespace
}  // namespace sampletrack::test
