// The "bytes" format: each file is one sample, as it is, for a decoder to make sense of.
#include <algorithm>
#include <array>

#include "base/paths.h"
#include "formats/file_per_sample.h"
#include "formats/foreign.h"
#include "formats/other_kind.h"

namespace sampletrack {
namespace {

// Phones and web sites save HEIC, AVIF and GIF files under these names too.
bool is_no_picture(std::string_view start, std::string_view name) {
  using namespace std::string_view_literals;
  constexpr std::array kExtensions{".jpg"sv, ".jpeg"sv, ".png"sv, ".bmp"sv,
                                   ".tif"sv, ".tiff"sv, ".jp2"sv, ".webp"sv};
  constexpr std::array kStarts{"\xFF\xD8"sv, "\x89PNG"sv, "BM"sv,           "II"sv,
                               "MM"sv,       "RIFF"sv,    "\0\0\0\x0CjP"sv, "\xFF\x4F"sv};
  return std::ranges::count(kExtensions, lowered(extension_of(name))) > 0 &&
         std::ranges::none_of(kStarts, [start](auto magic) { return start.starts_with(magic); });
}

class ByteFiles : public FilePerSample {
 public:
  using FilePerSample::FilePerSample;

  bool is_measurable() const override { return true; }
  bool read_measured(std::span<const int64_t> indices, std::span<const Measured> samples,
                     bool /*warm*/) const override {
    return read_whole(indices, samples, [](std::string_view /*header*/, const Measured& sample) {
      *sample.shape = sample.bytes;
      return true;
    });
  }

 private:
  // A decoder would stop the run at one of these, which no `on_error` of ours can help.
  void inspect(int64_t file, const File& opened, FileSurvey& survey) const override {
    const auto start = opened.read_string(0, std::min(opened.size(), kTellingBytes));
    if (const auto cause = stands_for_data(start, files().names[file])) throw DataError(*cause);
    if (!is_no_picture(start, files().names[file])) return;
    survey.doubts.emplace_back(
        blame(file, "it does not start like any picture that DALI decodes").what());
  }

  static View view_of(int64_t size) {
    if (size == 0) throw DataError("it is empty");
    return View::flat(DType(), size, 0);
  }

  Sample find(int64_t index, bool /*refresh*/) const override {
    Sample sample;
    sample.view = view_of(open(index, sample)->size());
    return sample;
  }

  // It reads nothing, where find() would read a small file.
  std::optional<Exemplar> probe(int64_t file) const override {
    const auto opened = open_file(store(), files().names[file], access().caching);
    return Exemplar{file, view_of(opened->size()), ""};
  }
};

const bool kBytes = register_format("bytes", file_per_sample<ByteFiles>("*"));

}  // namespace
}  // namespace sampletrack
