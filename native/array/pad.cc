#include "array/pad.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace sampletrack {

Shape largest_shape(std::span<const int64_t> shapes, size_t rank) {
  Shape largest(rank);
  for (size_t axis = 0; axis < rank; axis++) {
    for (size_t at = axis; at < shapes.size(); at += rank) {
      largest[axis] = std::max(largest[axis], shapes[at]);
    }
  }
  return largest;
}

namespace {

// Enough copies of one element to fill most gaps with one call.
class Filler {
 public:
  explicit Filler(std::span<const std::byte> element)
      : is_zero_(std::ranges::count(element, std::byte{0}) == std::ssize(element)) {
    for (size_t at = 0; at < copies_.size() && !is_zero_; at++) {
      copies_[at] = element[at % element.size()];
    }
  }

  void operator()(std::byte* out, int64_t bytes) const {
    if (is_zero_) return static_cast<void>(std::memset(out, 0, bytes));
    for (int64_t at = 0; at < bytes; at += std::ssize(copies_)) {
      std::memcpy(out + at, copies_.data(), std::min(bytes - at, std::ssize(copies_)));
    }
  }

 private:
  bool is_zero_;
  std::array<std::byte, 1024> copies_{};
};

// NOLINTNEXTLINE(misc-no-recursion): once for each axis
void pad_one(const std::byte* sample, std::span<const int64_t> shape,
             std::span<const int64_t> padded, int64_t element_size, const Filler& fill,
             std::byte* out) {
  const int64_t room = volume(padded) * element_size;
  int64_t done = volume(shape) * element_size;
  if (done > 0 && (shape.empty() || std::ranges::equal(shape.subspan(1), padded.subspan(1)))) {
    if (out != sample) std::memcpy(out, sample, done);
  } else if (done > 0) {
    const int64_t from = done / shape[0];
    const int64_t to = room / padded[0];
    for (int64_t i = 0; i < shape[0]; i++) {
      pad_one(sample + i * from, shape.subspan(1), padded.subspan(1), element_size, fill,
              out + i * to);
    }
    done = shape[0] * to;
  }
  if (done < room) fill(out + done, room - done);
}

}  // namespace

void pad(std::span<const std::span<const std::byte>> pieces, std::span<const int64_t> shapes,
         std::span<const int64_t> padded, std::span<const std::byte> fill, std::byte* out) {
  const int64_t element_size = std::ssize(fill);
  const Filler filler(fill);
  const size_t rank = padded.size() - 1;
  const int64_t pitch = volume(padded.subspan(1)) * element_size;
  std::span<const std::byte> rest;
  auto piece = pieces.begin();
  for (int64_t slot = 0; slot < padded[0]; slot++) {
    const auto own = shapes.subspan(slot * rank, rank);
    const int64_t bytes = checked_bytes(own, element_size);
    while (rest.empty() && piece != pieces.end()) rest = *piece++;
    if (bytes > std::ssize(rest)) throw ArgumentError("the values do not fit their shapes");
    pad_one(rest.data(), own, padded.subspan(1), element_size, filler, out + slot * pitch);
    rest = rest.subspan(bytes);
  }
}

}  // namespace sampletrack
