// The "bytes" format: each file is one sample, as it is, for a decoder to make sense of.
#include <algorithm>

#include "formats/file_per_sample.h"
#include "formats/foreign.h"

namespace sampletrack {
namespace {

class ByteFiles : public FilePerSample {
 public:
  using FilePerSample::FilePerSample;

  // A decoder would stop the run at one of these, which no `on_error` of ours can help.
  std::unique_ptr<FileSurvey> survey(int64_t file) const override {
    auto survey = FilePerSample::survey(file);
    try {
      const auto opened = store().open(files().names[file], Caching::kCached);
      const auto start = opened->read_string(0, std::min(opened->size(), kTellingBytes));
      if (const auto cause = stands_for_data(start, files().names[file])) throw DataError(*cause);
    } catch (const DataError& error) {
      throw blame(file, error.what());
    }
    return survey;
  }

 private:
  Sample find(int64_t index, bool /*refresh*/) const override {
    Sample sample;
    const int64_t size = open(index, sample)->size();
    if (size == 0) throw DataError("it is empty");
    sample.view = View::flat(DType(), size, 0);
    return sample;
  }

  // Encoded sizes vary too much to go by the usual one.
  int64_t likely_file_bytes() const override { return 64 << 20; }
};

const bool kBytes = register_format("bytes", file_per_sample<ByteFiles>("*"));

}  // namespace
}  // namespace sampletrack
