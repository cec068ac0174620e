// A stack is a file that holds many samples: the rows of an array, or values with a table of
// shapes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/sample.h"

namespace sampletrack {

// The name of a stack's table of shapes: "features.npy" gives "features.shapes.npy".
std::string shapes_name(std::string_view values_name);

// The stack as it was at one moment.
class StackLayout : public FileIndex {
 public:
  StackLayout(const Store& store, const char* name, std::string_view member);

  int64_t rows() const { return rows_; }
  View row(int64_t index) const;

  // All rows have one shape.
  bool is_uniform() const { return !shapes_version_; }
  // The table of shapes, row after row; empty if the stack is uniform.
  const std::vector<int64_t>& shapes() const { return shapes_; }
  const View& whole() const { return whole_; }
  const Version& version() const { return version_; }
  bool is_deflated() const { return deflated_; }

  // Whether the table of shapes, if there is one, is still the one that was read.
  bool shapes_are_current(const Store& store) const;
  void require_current(const Store& store) const override;

 private:
  void read_shapes(const Store& store);

  View whole_;
  Version version_;
  bool deflated_;
  int64_t rows_ = 0;

  std::string shapes_name_;
  std::optional<Version> shapes_version_;
  size_t rank_ = 0;
  std::vector<int64_t> shapes_;
  std::vector<int64_t> offsets_;
};

}  // namespace sampletrack
