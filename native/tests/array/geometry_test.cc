// The geometry of regions, against plain definitions.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "array/gather.h"
#include "array/spans.h"
#include "base/blocks.h"
#include "formats/npy/stored_array.h"
#include "support/files.h"

namespace sampletrack::test {
namespace {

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
