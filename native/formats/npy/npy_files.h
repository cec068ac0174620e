// Samples that are each a .npy file, or one member of a .npz file.
#pragma once

#include "formats/file_per_sample.h"
#include "formats/npy/stored_array.h"

namespace sampletrack {

class NpyFiles : public FilePerSample {
 public:
  using FilePerSample::FilePerSample;

  std::unique_ptr<FileSurvey> survey(int64_t file) const override;
  bool is_uniform() const override;
  bool read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                    bool warm) const override;
  bool is_measurable() const override;
  bool read_measured(std::span<const int64_t> indices, std::span<const Measured> samples,
                     bool warm) const override;

 private:
  Sample find(int64_t index, bool refresh) const override;
  std::optional<Exemplar> probe(int64_t file) const override;
  void require_room_to_inflate(const StoredArray& array) const;

  int64_t inflate_limit_ = inflate_limit();
};

}  // namespace sampletrack
