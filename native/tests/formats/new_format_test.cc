// What a format gets for being one file: counted_format.cc, through all that the reader does.
#include <gtest/gtest.h>

#include "reading/random_access.h"
#include "reading/reader.h"
#include "support/files.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

class NewFormat : public testing::Test {
 protected:
  NewFormat() {
    for (int i = 0; i < 4; i++) {
      const auto count = static_cast<uint32_t>(values(i).size() / 2);
      data_.write(numbered(i, ".counted"),
                  std::string(reinterpret_cast<const char*>(&count), 4) + values(i));
    }
    data_.write("README", "not a sample");
    options_.data.file_root = data_.path();
    options_.data.format = "counted";
    options_.schedule = {.seed = 5, .batch_size = 4};
  }

  // The last ones are too large to be read with their headers.
  static std::string values(int64_t index) { return noise(6 + index * 20000, index); }

  Scratch data_;
  ReaderOptions options_;
};

TEST_F(NewFormat, IsListedNamedShuffledAndRead) {
  Reader reader(options_);
  EXPECT_EQ(reader.dataset().field(0).source_info(2), "002.counted");
  EXPECT_EQ(reader.dataset().index_of("./003.counted"), 3);
  const Batch batch = reader.next();
  EXPECT_EQ(batch.step.indices, Schedule(4, options_.schedule).step({}).indices);
  std::string expected;
  for (const int64_t index : batch.step.indices) expected += values(index);
  EXPECT_TRUE(bytes_of(batch.columns[0]) == expected);
  EXPECT_EQ(batch.columns[0].dtype.name(), "int16");
  EXPECT_EQ(load_sample(reader.dataset(), 0, 1).shape, Shape{10003});
}

TEST_F(NewFormat, TakesTheFastPathIfItsFilesAreAlike) {
  for (int i = 0; i < 4; i++)
    data_.write(numbered(i, ".counted"), std::string("\2\0\0\0", 4) + noise(4, i));
  options_.schedule.shuffle = false;
  Reader reader(options_);
  EXPECT_EQ(bytes_of(reader.next().columns[0]),
            noise(4, 0) + noise(4, 1) + noise(4, 2) + noise(4, 3));
  EXPECT_EQ(reader.path_counts()[0].fast, 1);
}

TEST_F(NewFormat, PairsWithArrays) {
  for (int i = 0; i < 4; i++) data_.write(numbered(i, "_y.npy"), npy("|u1", {}, concat(i)));
  data_.write("z.npy", npy("|u1", {4}, "abcd"));
  options_.data.fields = {"*_y.npy", "*.counted", "z.npy"};
  options_.schedule.shuffle = false;
  const Batch batch = Reader(options_).next();
  EXPECT_EQ(bytes_of(batch.columns[0]), "0123");
  EXPECT_TRUE(bytes_of(batch.columns[1]) == values(0) + values(1) + values(2) + values(3));
  EXPECT_EQ(bytes_of(batch.columns[2]), "abcd");
}

TEST_F(NewFormat, IsCutAndMasked) {
  data_.truncate("003.counted", 100);
  options_.schedule.shuffle = false;
  options_.batch = {.mask_errors = true, .cut_fields = {0}, .defer_from = {}};
  options_.region.emplace().start = {1};
  options_.region->shape = {2};
  const Batch batch = Reader(options_).next();
  std::string expected;
  for (const int64_t index : {0, 1, 2, 0}) expected += values(index).substr(2, 4);
  EXPECT_EQ(bytes_of(batch.columns[0]), expected);
  EXPECT_EQ(batch.step.valid, (std::vector<uint8_t>{1, 1, 1, 0}));
}

TEST_F(NewFormat, IsSurveyed) {
  data_.truncate("003.counted", 100);
  const Reader reader(options_);
  const auto survey = reader.dataset().field(0).survey(2);
  EXPECT_EQ(survey->largest, Shape{20003});
  EXPECT_EQ(survey->read_piece(), 40010);
  EXPECT_EQ(survey->read_piece(), 0);
  EXPECT_EQ(error_of([&] { reader.dataset().field(0).survey(3); }),
            "003.counted (sample 3): it promises 30003 values, but it has only 100 bytes");
}

TEST_F(NewFormat, RowsAndUnknownFormatsAreRefused) {
  options_.data.rows = true;
  EXPECT_TRUE(mentions(error_of([&] { const Reader reader(options_); }), {"it has no rows"}));
  options_.data.format = "uncounted";
  EXPECT_TRUE(mentions(error_of([&] { const Reader reader(options_); }), {"\"uncounted\""}));
}

}  // namespace
}  // namespace sampletrack::test
