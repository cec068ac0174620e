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

  static View view_of(const std::string& header) {
    const Shape shape{little_endian<uint32_t>(header, 0)};
    const DType dtype{'i', 2};
    return {.dtype = dtype,
            .shape = shape,
            .strides = c_strides(shape, dtype.size),
            .offset = kHeaderBytes};
  }

  Sample find(int64_t index, bool /*refresh*/) const override {
    Sample sample;
    const auto file = open(index, sample);
    sample.view = view_of(file->read_string(0, kHeaderBytes));
    if (sample.view.bytes() > file->size() - kHeaderBytes) {
      throw DataError("it promises ", sample.view.shape[0], " values, but it has only ",
                      file->size(), " bytes");
    }
    return sample;
  }

  // Optional. Files with the same header have the same layout, which opens the fast path.
  std::optional<Exemplar> probe(int64_t file) const override {
    Sample unused;
    const std::string header = open(file, unused)->read_string(0, kHeaderBytes);
    return Exemplar{file, view_of(header), header};
  }
};

const bool kCounted = register_format("counted", file_per_sample<CountedFiles>("*.counted"));

}  // namespace
}  // namespace sampletrack
