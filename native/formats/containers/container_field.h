// The base of the fields whose samples lie in containers. One is named by its file and offset.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "formats/containers/containers.h"

namespace sampletrack {

class ContainerField : public FieldSource, protected FastReads {
 public:
  // The field that `leads` speaks for the files, in the fingerprint and in surveys. `separator`
  // stands between a file's name and an offset.
  ContainerField(const FieldContext& context, const FieldFiles& files,
                 std::shared_ptr<const Containers> containers, bool leads,
                 std::string_view separator);

  const FastReads& fast_reads() const override { return *this; }
  void write_name(int64_t index, std::string& out) const override;
  std::optional<int64_t> index_of(std::string_view source_info) const override;
  void add_to_fingerprint(Hash& hash) const override;
  bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const override;
  int64_t stored_bytes(int64_t first, int64_t last) const override;
  std::unique_ptr<FileSurvey> survey(int64_t file) const override;

 protected:
  // The bytes that finding and reading the sample will touch, from the offset that names it.
  virtual Range extent(int64_t index) const = 0;
  // How many more they may touch before it.
  virtual int64_t header_bytes() const { return 0; }
  // Whether finding a sample verifies it alone, so that its fault says nothing of the file.
  virtual bool has_records_checked() const { return false; }
  // What tells the sample from the file's others. Users store the result.
  virtual void add_sample_to_fingerprint(int64_t index, Hash& hash) const {
    hash.add(extent(index).offset);
  }

  // Each is taken for its extent.
  bool measure(std::span<const int64_t> indices, std::span<Measured> samples) const override;

  // A sample with its file's name and version, for find() to complete.
  Sample in_its_file(int64_t index, bool refresh) const;

  // Fills each measured sample from the start of its extent, with one request for each file.
  void read_extents(std::span<const int64_t> indices, std::span<const Measured> samples, bool warm,
                    Purpose purpose = Purpose::kForABatch) const;

 private:
  std::optional<Exemplar> probe(int64_t file) const override;
  std::optional<int64_t> sample_at(int64_t file, int64_t offset) const;

  std::shared_ptr<const Containers> containers_;
  bool leads_;
  std::string_view separator_;

  FilesByName by_name_;
  mutable std::once_flag sorted_;
  mutable std::vector<int64_t> by_offset_;  // each file's samples
};

}  // namespace sampletrack
