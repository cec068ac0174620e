// A stack is a file that holds many samples: the rows of an array, or values with a table of
// shapes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/field_source.h"
#include "formats/npy/header.h"

namespace sampletrack {

// The name of a stack's table of shapes: "features.npy" gives "features.shapes.npy".
std::string shapes_name(std::string_view values_name);

// The stack as it was at one moment.
class StackLayout : public FileIndex {
 public:
  StackLayout(const Store& store, const FieldFiles& files, int64_t file);

  int64_t rows() const { return rows_; }

  // A sample is a row, or a window of them.
  int64_t samples() const { return window_ ? window_->count_in(rows_) : rows_; }
  View sample(int64_t number) const;
  // The first sample, if there is one and each is a run of bytes that needs no decoding.
  const std::optional<View>& plain_sample() const { return plain_sample_; }
  // Whether each is a run of bytes, in either byte order.
  bool has_ranges() const { return has_ranges_; }
  // Where such a sample lies, and its extents.
  [[gnu::always_inline]] Range range_of(int64_t number) const {
    if (is_uniform()) return {whole().offset + number * pitch_, plain_bytes_};
    return {whole().offset + offsets_[number], offsets_[number + 1] - offsets_[number]};
  }
  void write_shape(int64_t number, int64_t* shape) const;

  // All rows have one shape.
  bool is_uniform() const { return !shapes_version_; }
  // The table of shapes, row after row; empty if the stack is uniform.
  const std::vector<int64_t>& shapes() const { return shapes_; }
  const NpyImage& image() const { return image_; }
  const View& whole() const { return image_.view; }
  const Version& version() const { return version_; }
  bool is_deflated() const { return deflated_; }

  // Whether the table of shapes, if there is one, is still the one that was read.
  bool shapes_are_current(const Store& store) const;
  void require_current(const Store& store) const override;

 private:
  void find_shapes(const Store& store);
  void read_shapes(const Store& store);

  NpyImage image_;
  std::optional<Window> window_;
  int64_t pitch_ = 0;
  Version version_;
  bool deflated_;
  int64_t rows_ = 0;
  std::optional<View> plain_sample_;
  bool has_ranges_ = false;
  int64_t plain_bytes_ = 0;

  std::string shapes_name_;
  std::optional<Version> shapes_version_;
  size_t rank_ = 0;
  std::vector<int64_t> shapes_;
  std::vector<int64_t> offsets_;  // and then the end
};

}  // namespace sampletrack
