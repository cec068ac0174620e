// One value of an array, by NumPy's code for its type, such as "<f4".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "array/array.h"

namespace sampletrack {

struct Element {
  static Element of(std::string_view descr);

  // Its bits as the type with the code `wanted`, or as itself if that is empty. Throws DataError
  // unless the result has a tensor type, and the same size.
  Element read_as(std::string_view wanted) const;

  // Of an array of these, which must have a tensor type. A complex one gains an axis.
  View view(Shape shape, Shape strides, int64_t offset) const;

  std::string descr;
  std::optional<DType> dtype;  // empty if no tensor has this type
  int64_t size = -1;           // negative for objects, and for what is no code at all
  bool swapped = false;
};

// These throw the DataError which says that no tensor has that type.
[[noreturn]] void refuse_dtype(std::string_view descr, std::string_view what);
[[noreturn]] void refuse_element(std::string_view descr);

}  // namespace sampletrack
