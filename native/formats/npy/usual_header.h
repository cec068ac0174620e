// Reads the shape from a header that NumPy wrote, and that differs from a known one only in that.
#pragma once

#include <cstdint>
#include <string_view>

#include "formats/field_source.h"

namespace sampletrack {

// It takes far less time than parsing. Whatever it turns down is left to the parser.
class UsualHeader {
 public:
  explicit UsualHeader(const Exemplar& exemplar);

  // Whether the exemplar's own header is spelled that way.
  bool is_usable() const { return !start_.empty(); }
  // Writes the view's extents, if `header` fits and they come to `bytes`.
  bool read(std::string_view header, int64_t bytes, int64_t* shape) const;

 private:
  std::string_view start_;  // up to the shape's first digit
  DType dtype_;
  size_t rank_;
};

}  // namespace sampletrack
