// Element types, shapes, and where an array's elements lie in a run of bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sampletrack {

constexpr size_t kMaxRank = 32;

using Shape = std::vector<int64_t>;

struct DType {
  char kind = 'u';       // b, i, u or f, as in NumPy
  int64_t size = 1;      // of one scalar: half of a complex element
  bool complex = false;  // the array then has a last axis of 2
  // Of an int64 that is a time: "M" or "m", and the unit. Other units must not pass for the same.
  std::array<char, 7> time{};

  // From NumPy's name for a real type. Throws ArgumentError for any other.
  static DType named(std::string_view name);

  std::string name() const;
  bool operator==(const DType&) const = default;
};

int64_t volume(std::span<const int64_t> shape);

// Throws if the shape is negative or its byte count would overflow.
int64_t checked_bytes(std::span<const int64_t> shape, int64_t element_size);

Shape c_strides(const Shape& shape, int64_t element_size);
std::string shape_text(const Shape& shape);

// C order, Fortran order, a row of either, and a region of any of them are all just strides.
struct View {
  DType dtype;
  bool swapped = false;  // stored in the other byte order
  Shape shape;
  Shape strides;  // in bytes
  int64_t offset = 0;

  // `count` values end to end.
  static View flat(const DType& dtype, int64_t count, int64_t offset) {
    return {dtype, false, {count}, {dtype.size}, offset};
  }

  int64_t bytes() const { return volume(shape) * dtype.size; }
  // As np.load reports it: without a complex array's last axis of 2.
  Shape numpy_shape() const { return {shape.begin(), shape.end() - int{dtype.complex}}; }
  bool is_contiguous() const;
  View row(int64_t index) const;
};

}  // namespace sampletrack
