// The base of the formats in which each file is one sample. They need define only find().
#pragma once

#include <utility>

#include "formats/format.h"
#include "formats/seen_versions.h"

namespace sampletrack {

class FilePerSample : public FieldSource {
 public:
  FilePerSample(const FieldContext& context, const FieldFiles& files);

  int64_t size() const override { return files().names.size(); }
  int64_t file_of(int64_t index) const override { return index; }
  int64_t samples_in(int64_t /*file*/) const override { return 1; }
  void write_source_info(int64_t index, std::string& out) const override;
  void expect_source_infos(std::span<const int64_t> indices) const override;
  std::optional<int64_t> index_of(std::string_view source_info) const override;
  bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const override;
  std::unique_ptr<FileSurvey> survey(int64_t file) const override;
  std::string qualify(std::string_view cause) const override;

  // The fast path is taken if probe() gives the exemplar a header. It compares each file's header
  // with that one and never calls find(), so it does not suit a format that checks more.
  bool is_uniform() const override { return !exemplar().header.empty(); }
  bool read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                    bool warm) const override;
  // It takes each file for a header as long as the exemplar's, and then the sample.
  bool measure(std::span<const int64_t> indices, std::span<Measured> samples) const override;

 protected:
  std::optional<Exemplar> probe(int64_t file) const override;

  // Checks more for a survey than find() does for the reader. It may throw DataError.
  virtual void inspect(int64_t /*file*/, const File& /*opened*/, FileSurvey& /*survey*/) const {}

  // Reads what measure() has sized. `fits` checks a sample against its header and writes its shape.
  using Fits = std::function<bool(std::string_view header, const Measured& sample)>;
  bool read_whole(std::span<const int64_t> indices, std::span<const Measured> samples,
                  const Fits& fits) const;

  // Opens the file, and gives `sample` its name and version. A small file is read whole, and
  // becomes the sample's `bytes`. Returns what to read the header from.
  std::shared_ptr<const Source> open(int64_t file, Sample& sample) const;

  // For a sample that has to be decoded: `bytes`, read from what open() returned, become its own.
  void keep(std::shared_ptr<const Source> bytes, Sample& sample) const;

 private:
  mutable SeenVersions seen_;
};

// The format whose every field is a `Files`.
template <typename Files>
Format file_per_sample(std::string filter) {
  const auto scan = [](const Store&, const FormatOptions&, const ListedFields& fields, Problems&) {
    return [fields](const FieldContext& context, Problems&) {
      FieldSources sources;
      for (const auto* files : fields) sources.push_back(std::make_unique<Files>(context, *files));
      return sources;
    };
  };
  return {std::move(filter), scan};
}

}  // namespace sampletrack
