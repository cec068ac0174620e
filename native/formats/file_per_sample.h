// The base of the formats in which each file is one sample.
#pragma once

#include <utility>

#include "formats/format.h"
#include "formats/seen_versions.h"
#include "formats/tiny_samples.h"

namespace sampletrack {

class FilePerSample : public FieldSource, protected FastReads {
 public:
  FilePerSample(const FieldContext& context, const FieldFiles& files)
      : FieldSource(context, files, Starts(files.names.size())) {}

 protected:
  void write_name(int64_t index, std::string& out) const override { out = files.label(index); }
  std::optional<int64_t> index_of(std::string_view name) const override {
    return by_name_.find(files, name);
  }
  bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const override;
  const FastReads& fast_reads() const override { return *this; }

  // It compares each file's header with the exemplar's, and never calls find().
  bool read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                    bool warm) const override;
  // It takes each file for a header as long as the exemplar's, and then the sample.
  bool measure(std::span<const int64_t> indices, std::span<Measured> samples) const override;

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
  // From any one version of each file, unless `versions` has one for each.
  bool read_usual(std::span<const int64_t> indices, std::span<std::byte* const> out,
                  std::span<const Version> versions = {}) const;
  bool read_tiny(std::span<const int64_t> indices, std::span<std::byte* const> out) const;

  FilesByName by_name_;
  mutable SeenVersions seen_;
  mutable TinySamples tiny_;
  // Until a run has had no file at rest. Asking for versions is then in vain.
  mutable std::atomic<bool> remembers_ = true;
};

}  // namespace sampletrack
