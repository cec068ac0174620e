// The checkpoint's text, which users store.
#include "order/checkpoint.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

const std::string kSaved =
    "sampletrack 3 seed 7 size 40 fingerprint 00ff subset none epoch 3 position 12 end";

TEST(Checkpoint, ItsTextIsPinnedAndAnyCutOrAdditionIsRefused) {
  EXPECT_EQ((Checkpoint{7, 40, "00ff", {3, 12}}).serialize(), kSaved);
  EXPECT_EQ(Checkpoint::parse(kSaved).cursor, (Cursor{3, 12}));
  for (size_t size = 0; size < kSaved.size(); size++) {
    EXPECT_THROW(Checkpoint::parse(kSaved.substr(0, size)), ArgumentError) << size;
  }
  EXPECT_THROW(Checkpoint::parse(kSaved + " "), ArgumentError);
  EXPECT_TRUE(mentions(error_of([] { Checkpoint::parse("sampletrack 4 x"); }), {"upgrade"}));
}

TEST(Checkpoint, EarlierVersionsAreRead) {
  const char* first = "sampletrack 1 seed 7 size 40 fingerprint 00ff epoch 3 position 12 end";
  EXPECT_EQ(Checkpoint::parse(first).serialize(), kSaved);
  const std::string rest = " seed 7 size 40 fingerprint 00ff subset 9-ab epoch 3 position 2 end";
  const std::string text = "sampletrack 2" + rest;
  EXPECT_EQ(Checkpoint::parse(text).serialize(), "sampletrack 3" + rest);
  const auto refusal = Checkpoint::parse(text).mismatch(Checkpoint::parse(kSaved));
  EXPECT_TRUE(mentions(refusal.value_or(""), {"a subset of 9 samples", "no subset"}));
}

TEST(Checkpoint, AnotherSeedOrDatasetIsRefusedWithBothValues) {
  const auto refusal = [](const Checkpoint& current) {
    return Checkpoint::parse(kSaved).mismatch(current).value_or("");
  };
  EXPECT_EQ(refusal({7, 40, "00ff", {}}), "");
  EXPECT_TRUE(mentions(refusal({8, 40, "00ff", {}}), {"seed=7", "seed=8"}));
  EXPECT_TRUE(mentions(refusal({Checkpoint::kNoShuffle, 40, "00ff", {}}), {"shuffle=False"}));
  EXPECT_TRUE(mentions(refusal({7, 40, "abcd", {}}), {"00ff", "abcd"}));
}

}  // namespace
}  // namespace sampletrack::test
