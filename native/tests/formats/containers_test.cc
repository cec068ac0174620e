// Tar archives, RecordIO files and class folders, through the reader's threads.
#include <gtest/gtest.h>

#include "reading/reader.h"
#include "support/files.h"

namespace sampletrack::test {
namespace {

class EncodedData : public testing::TestWithParam<std::string> {
 protected:
  static constexpr int64_t kSize = 12;

  EncodedData() {
    write_samples(kSize);
    options_.data.file_root = data_.path();
    options_.data.format = GetParam();
    options_.data.format_options.ext = {"jpg"};
    options_.schedule = {.seed = 5, .batch_size = kSize};
    options_.threads = 4;
  }

  // Each holds RecordIO's magic number, so that it is stored there in two parts.
  static std::string payload(int64_t index) {
    return "\x0A\x23\xD7\xCE" + noise(1 + index * 7000, index);
  }

  void write_samples(int64_t count) const {
    Members members;
    std::string records;
    for (int64_t i = 0; i < count; i++) {
      data_.write("class/" + numbered(i, ".jpg"), payload(i));
      members.emplace_back(numbered(i, ".jpg"), payload(i));
      records += record(payload(i), 0);
    }
    data_.write("a.tar", tar(members));
    data_.write("a.rec", records);
  }

  static void expect_right_bytes(const Batch& batch) {
    std::string expected;
    for (const int64_t index : batch.step.indices) expected += payload(index);
    EXPECT_TRUE(bytes_of(batch.columns[0]) == expected);
  }

  Scratch data_;
  ReaderOptions options_;
};

TEST_P(EncodedData, IsReadAgainAfterItIsRewrittenAsItWas) {
  Reader reader(options_);
  expect_right_bytes(reader.next());
  // A batch that is being read ahead must not meet a file that is half written.
  Scratch copy;
  std::filesystem::copy(data_.path(), copy.path(), std::filesystem::copy_options::recursive);
  for (const char* name : {"/a.tar", "/a.rec", "/class/000.jpg"}) {
    std::filesystem::rename(copy.path() + name, data_.path() + name);
  }
  for (int i = 0; i < 4; i++) expect_right_bytes(reader.next());
}

TEST_P(EncodedData, ReadersShareACatalogThatOutlivesItsDataset) {
  Problems problems(false);
  auto dataset = std::make_unique<Dataset>(options_.data, AccessOptions(), problems);
  options_.data.catalog = dataset->catalog_tokens();
  options_.data.fingerprint = dataset->fingerprint();
  {
    Reader one(options_);
    Reader other(options_);
    EXPECT_EQ(one.dataset().catalog_tokens(), dataset->catalog_tokens());
    dataset.reset();
    expect_right_bytes(one.next());
    expect_right_bytes(other.next());
  }
  write_samples(kSize + 1);
  EXPECT_THROW(Reader{options_}, DataError);
}

INSTANTIATE_TEST_SUITE_P(Formats, EncodedData, testing::Values("bytes", "webdataset", "recordio"));

}  // namespace
}  // namespace sampletrack::test
