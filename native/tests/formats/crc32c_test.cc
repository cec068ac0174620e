#include "formats/records/crc32c.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>

namespace sampletrack {
namespace {

TEST(Crc32c, HasTheStandardCheckValue) { EXPECT_EQ(crc32c("123456789"), 0xE3069283); }

// The lengths pass every edge between the ways in which it is computed.
TEST(Crc32c, AgreesWithItsDefinitionAtEveryLength) {
  std::mt19937 random(0);  // NOLINT(cert-msc*)
  std::string bytes(5000, '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
  uint32_t state = ~0U;
  for (size_t length = 0; length + 1 < bytes.size(); length++) {
    ASSERT_EQ(crc32c(std::string_view(bytes).substr(1, length)), ~state) << length;
    state ^= static_cast<uint8_t>(bytes[1 + length]);
    for (int bit = 0; bit < 8; bit++) state = state >> 1 ^ (state & 1) * 0x82F63B78;
  }
}

}  // namespace
}  // namespace sampletrack
