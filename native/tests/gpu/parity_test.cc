// The GPU backend gives what the CPU backend gives. These run on the double and on hardware.
#include <gtest/gtest.h>

#include <random>

#include "base/blocks.h"
#include "gpu/backend.h"
#include "support/files.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

constexpr int64_t kThreshold = 16 << 10;
constexpr int64_t kChunk = 64 << 10;

// A mode of `gds`, and the memory for reading ahead.
class Parity : public testing::TestWithParam<std::tuple<const char*, const char*>> {
 protected:
  std::string gds() const { return std::get<0>(GetParam()); }
  ReaderOptions options(int64_t batch_size) const { return reading(data_.path(), batch_size); }

  void write_arrays(int count, const char* descr, const Shape& shape, bool fortran = false) const {
    for (int i = 0; i < count; i++) data_.write(numbered(i), noisy_npy(descr, shape, i, fortran));
  }

  // Returns the files' data end to end.
  std::string write_sizes(const std::vector<int64_t>& sizes) const {
    std::string all;
    for (int64_t i = 0; i < std::ssize(sizes); i++) {
      all += noise(sizes[i], i);
      data_.write(numbered(i), noisy_npy("|u1", {sizes[i]}, i));
    }
    return all;
  }

  // "on" refuses what the CPU has to decode.
  void expect_staged(const ReaderOptions& options, const std::string& why) const {
    if (gds() != "on") return expect_same_as_cpu(options, gds(), 2);
    EXPECT_TRUE(mentions(error_of([&] { open_gpu(options, "on")->next(); }),
                         {"gds=\"on\" cannot be honoured", why}));
  }

  Scratch data_;
  ScopedVariable threshold_{"SAMPLETRACK_GDS_THRESHOLD", "16K"};
  ScopedVariable chunk_{"SAMPLETRACK_CHUNK_SIZE", "64K"};
  ScopedVariable ahead_{"SAMPLETRACK_GPU_READ_AHEAD", std::get<1>(GetParam())};
};

// With nothing read ahead, a file can be changed between its header and its data.
class LateParity : public Parity {};

std::string case_name(const testing::TestParamInfo<Parity::ParamType>& info) {
  return concat(std::get<0>(info.param), "_", std::get<1>(info.param));
}

const auto kModes = testing::Values("auto", "on", "off");
INSTANTIATE_TEST_SUITE_P(Gds, Parity, testing::Combine(kModes, testing::Values("0", "64M")),
                         case_name);
INSTANTIATE_TEST_SUITE_P(Gds, LateParity, testing::Combine(kModes, testing::Values("0")),
                         case_name);

TEST_P(Parity, SizesAroundEveryBoundary) {
  std::vector<int64_t> sizes{0, 1, 20 * kChunk + 5};
  for (const int64_t edge : {kBlock, kThreshold, kChunk, 2 * kChunk}) {
    // The header takes 128 bytes, so the file and its data meet each edge at different sizes.
    for (const int64_t shift : {-129, -128, -127, -1, 0, 1}) sizes.push_back(edge + shift);
  }
  const std::string all = write_sizes(sizes);
  EXPECT_TRUE(open_gpu(options(std::ssize(sizes)), gds())->next().outputs[0].bytes == all);
  ReaderOptions shuffled = options(5);
  shuffled.schedule.shuffle = true;
  expect_same_as_cpu(shuffled, gds(), 12);
}

TEST_P(Parity, SizesAroundTheDefaultChunk) {
  const ScopedVariable unset("SAMPLETRACK_CHUNK_SIZE", "");
  const std::string all = write_sizes({(2 << 20) - 1, 2 << 20, (2 << 20) + 1});
  EXPECT_TRUE(open_gpu(options(3), gds())->next().outputs[0].bytes == all);
}

TEST_P(Parity, EmptySamples) {
  write_arrays(3, "<f4", {0, 7});
  expect_same_as_cpu(options(2), gds(), 2);
}

TEST_P(Parity, ScalarsAndEveryElementSize) {
  for (const char* descr : {"|b1", "<f2", "<i4", "<u8", "<c8", "<c16"}) {
    for (const Shape& shape : {Shape{}, Shape{3, 6001}}) {
      write_arrays(2, descr, shape);
      expect_same_as_cpu(options(2), gds(), 1);
    }
  }
}

TEST_P(Parity, ShardsPaddingAndEpochs) {
  write_arrays(11, "<f4", {5000});
  for (const auto last_batch : {LastBatch::kPad, LastBatch::kFill, LastBatch::kDrop}) {
    for (const int shard : {0, 2}) {
      ReaderOptions sharded = options(3);
      sharded.schedule = {7, true, shard, 3, 3, last_batch};
      expect_same_as_cpu(sharded, gds(), 5);
    }
  }
}

TEST_P(Parity, CheckpointsCrossBackendsAndShardCounts) {
  write_arrays(12, "<f4", {5000});
  ReaderOptions one = options(4);
  one.schedule.shuffle = true;
  const auto first = open_gpu(one, gds());
  const std::string checkpoint = first->next().checkpoint;
  const std::vector<int64_t> following = first->next().indices();

  ReaderOptions two = one;
  two.schedule = {0, true, 1, 2, 2, LastBatch::kPad};
  const auto gpu = open_gpu(two, gds());
  const auto cpu = open_cpu(two);
  gpu->next();
  gpu->next();
  gpu->restore(checkpoint);
  cpu->restore(checkpoint);
  const Result resumed = gpu->next();
  EXPECT_EQ(resumed.indices(), (std::vector{following[1], following[3]}));
  expect_same(resumed, cpu->next());
}

TEST_P(Parity, PairedFieldsBesideRows) {
  for (int i = 0; i < 5; i++) {
    data_.write(numbered(i, "_x.npy"), noisy_npy("<f4", {3000 + 1000 * i, 2}, i));
    data_.write(numbered(i, "_y.npy"), noisy_npy("<i2", {9}, 10 + i));
  }
  data_.write("labels.npy", noisy_npy("<i8", {5}, 20));
  ReaderOptions paired = options(3);
  paired.data.fields = {"*_x.npy", "*_y.npy", "labels.npy"};
  expect_same_as_cpu(paired, gds(), 3);
  EXPECT_EQ(open_gpu(paired, gds())->next().outputs[1].source_info[2], "002_y.npy");
}

TEST_P(Parity, RowsOfSeveralStacks) {
  for (const int64_t width : {100, 20001}) {
    write_arrays(3, "|u1", {4, width});
    ReaderOptions rows = options(5);
    rows.data.rows = true;
    EXPECT_EQ(open_gpu(rows, gds())->next().outputs[0].source_info[4], "001.npy[0]");
    rows.schedule.shuffle = true;
    expect_same_as_cpu(rows, gds(), 4);
  }
}

TEST_P(Parity, PackedShapes) {
  const std::vector<int64_t> shapes{3, 5, 0, 4, 90, 300, 1, 1, 64, 64};
  const std::string_view table(reinterpret_cast<const char*>(shapes.data()), 8 * shapes.size());
  data_.write("x.shapes.npy", npy("<i8", {5, 2}, table));
  data_.write("x.npy", noisy_npy("<f4", {15 + 27000 + 1 + 4096}, 1));
  ReaderOptions packed = options(3);
  packed.data.fields = {{"x.npy"}};
  expect_same_as_cpu(packed, gds(), 3);
}

TEST_P(Parity, Archives) {
  for (const bool deflated : {false, true}) {
    for (int i = 0; i < 3; i++) {
      const Members members{{"label.npy", noisy_npy("<i8", {}, i)},
                            {"image.npy", noisy_npy("<f4", {3, 7000}, i)}};
      data_.write(numbered(i, ".npz"), npz(members, deflated, i == 1));
    }
    for (const std::string files : {"*.npz", "001.npz"}) {
      ReaderOptions archived = options(2);
      archived.data.fields = {{files + ":image"}};
      if (deflated) {
        expect_staged(archived, "is deflated");
      } else {
        expect_same_as_cpu(archived, gds(), 2);
      }
    }
  }
}

TEST_P(Parity, OtherByteOrder) {
  for (const char* descr : {">i2", ">c8"}) {
    write_arrays(3, descr, {40, 1001});
    expect_staged(options(2), "000.npy is big-endian");
    ReaderOptions padded = cutting(options(2), region_at({-2, 5}, {30, 1200}, Bounds::kPad));
    padded.batch.fill_values = {3};
    expect_staged(padded, "is big-endian");
  }
}

TEST_P(Parity, FortranOrder) {
  write_arrays(3, "<f4", {4, 50, 101}, true);
  expect_staged(options(2), "000.npy is in Fortran order");
  ReaderOptions rows = options(5);
  rows.data.rows = true;
  expect_staged(rows, "Fortran");
}

TEST_P(Parity, ConstantRegions) {
  write_arrays(3, "<f4", {6, 20, 301});
  for (const Region& region : {
           region_at({1, 0, 0}, {4, 20, 301}),
           region_at({1, 2, 0}, {5, 17, 301}),
           region_at({0, 3, 7}, {6, 15, 280}),
           region_at({2, 0, 300}, {3, 20, 1}),
           region_at({2, 2, 2}, {0, 5, 5}),
           region_at({-1, 1, 0}, {9, 25, 301}, Bounds::kPad),
           region_at({4, -3, -9}, {4, 25, 330}, Bounds::kPad),
           region_at({9, 0, 0}, {2, 20, 301}, Bounds::kPad),
           region_at({-1, 5, 9}, {9, 25, 330}, Bounds::kTrim),
       }) {
    SCOPED_TRACE(testing::PrintToString(region.start));
    ReaderOptions cut = cutting(options(3), region);
    cut.batch.fill_values = {-1.5F};
    expect_same_as_cpu(cut, gds(), 1);
  }
}

TEST_P(Parity, RegionsForEachSampleOnOneComplexField) {
  write_arrays(4, "<c8", {12, 2500});
  data_.write("labels.npz", npz({{"y.npy", noisy_npy("<i8", {4}, 9)}}, false));
  Region policy;
  policy.bounds = Bounds::kPad;
  ReaderOptions cut = cutting(options(4), policy);
  cut.data.fields = {"*.npy", "labels.npz:y"};
  cut.per_sample_regions = true;
  cut.batch.fill_values = {2};
  const auto gpu = open_gpu(cut, gds());
  const auto cpu = open_cpu(cut);
  std::mt19937 random(1);
  const auto below = [&random](int limit) { return static_cast<int>(random() % limit); };
  for (int step = 0; step < 8; step++) {
    std::vector<Region> regions(4);
    for (Region& region : regions) {
      region = region_at({below(12) - 3, below(900) - 300}, {below(12), below(3000)}, Bounds::kPad);
    }
    expect_same(gpu->next(regions), cpu->next(regions));
  }
}

TEST_P(Parity, DirectHostReads) {
  write_sizes({10, 5000, 100000});
  ReaderOptions direct = options(3);
  direct.access.caching = Caching::kDirect;
  expect_same_as_cpu(direct, gds(), 2);
}

TEST_P(Parity, UnreadableSamplesAreErrorsOrAreMasked) {
  write_arrays(4, "<f4", {9000});
  data_.truncate(numbered(2), 20000);
  ReaderOptions damaged = options(4);
  EXPECT_TRUE(mentions(error_of([&] { open_gpu(damaged, gds())->next(); }),
                       {"002.npy (sample 2)", "truncated"}));
  damaged.batch.mask_errors = true;
  expect_same_as_cpu(damaged, gds(), 2);
  EXPECT_EQ(open_gpu(damaged, gds())->next().valid(), std::string("\1\1\0\1", 4));
}

TEST_P(LateParity, AFileThatShrinksAfterItsHeaderWasReadIsAnError) {
  write_arrays(3, "|u1", {100000});
  const auto gpu = open_gpu(options(3), gds());
  gpu->prepare({});
  data_.truncate(numbered(1), 50000);
  EXPECT_TRUE(mentions(error_of([&] { gpu->run(); }), {"001.npy (sample 1)", "truncated"}));
}

TEST_P(LateParity, AFileThatVanishesAfterItsHeaderWasReadIsMaskedWithZeros) {
  std::string expected = write_sizes({100000, 100000, 100000});
  expected.replace(100000, 100000, 100000, '\0');
  ReaderOptions masking = options(3);
  masking.batch.mask_errors = true;
  const auto gpu = open_gpu(masking, gds());
  gpu->prepare({});
  data_.remove(numbered(1));
  Result result;
  const std::string messages = messages_of([&] {
    gpu->run();
    result = gpu->collect();
  });
  EXPECT_TRUE(mentions(messages, {"masked 001.npy (sample 1)"}));
  EXPECT_EQ(result.valid(), std::string("\1\0\1", 3));
  EXPECT_TRUE(result.outputs[0].bytes == expected);
}

TEST_P(LateParity, ARewrittenFileIsNeverReadUnderItsOldHeader) {
  write_arrays(2, "<u2", {200, 300});
  const auto gpu = open_gpu(options(2), gds());
  gpu->prepare({});
  // The trailing byte changes the stamp even within one tick of the file system's clock.
  data_.write(numbered(1), noisy_npy("<u2", {200, 300}, 77) + " ");
  gpu->run();
  EXPECT_TRUE(gpu->collect().outputs[0].bytes == noise(120000, 0) + noise(120000, 77));

  const auto other = open_gpu(options(2), gds());
  other->prepare({});
  data_.write(numbered(1), noisy_npy("<u2", {300, 201}, 78));
  EXPECT_TRUE(mentions(error_of([&] { other->run(); }), {"001.npy", "its shape changed"}));
}

TEST_P(Parity, DestructionMidBatchLeavesAnotherReaderIntact) {
  write_arrays(8, "|u1", {300000});
  const auto cpu = open_cpu(options(4));
  const auto survivor = open_gpu(options(4), gds());
  for (const bool runs : {false, true}) {
    survivor->prepare({});
    survivor->run();
    auto doomed = open_gpu(options(4), gds());
    doomed->prepare({});
    if (runs) doomed->run();
    doomed.reset();
    expect_same(survivor->collect(), cpu->next());
  }
  expect_same(survivor->next(), cpu->next());
}

}  // namespace
}  // namespace sampletrack::test
