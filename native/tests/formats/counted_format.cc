// An example of a format, which CONTRIBUTING.md points to. Each file is one sample: a count, as a
// little-endian uint32, and then that many int16 values.
#include "formats/file_per_sample.h"

namespace sampletrack {
namespace {

class CountedFiles : public FilePerSample {
 public:
  using FilePerSample::FilePerSample;

 private:
  static constexpr int64_t kHeaderBytes = 4;

  Sample find(int64_t index, bool /*refresh*/) const override {
    Sample sample;
    const auto file = open(index, sample);
    const Shape shape{little_endian<uint32_t>(file->read_string(0, kHeaderBytes), 0)};
    const DType dtype{'i', 2};
    sample.view = {dtype, false, shape, c_strides(shape, dtype.size), kHeaderBytes};
    if (sample.view.bytes() > file->size() - kHeaderBytes) {
      throw DataError("it promises ", shape[0], " values, but it has only ", file->size(),
                      " bytes");
    }
    return sample;
  }
};

const bool kCounted = register_format("counted", file_per_sample<CountedFiles>("*.counted"));

}  // namespace
}  // namespace sampletrack
