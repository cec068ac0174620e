#include "reading/padding.h"

#include <utility>

#include "array/pad.h"

namespace sampletrack {

std::vector<int64_t> pad_column(FieldState& field, int64_t count, Column& column) {
  const size_t rank = column.rank;
  std::vector<int64_t> own = column.shapes;
  Shape shape = largest_shape(own, rank);
  std::vector<std::span<const std::byte>> samples;
  samples.reserve(count);
  bool differ = false;
  bool lie_in_place = column.pitch > 0;
  const std::byte* at = column.host.get();
  for (int64_t slot = 0; slot < count; slot++) {
    const auto extents = std::span(column.shapes).subspan(slot * rank, rank);
    const int64_t bytes = volume(extents) * column.dtype.size;
    samples.emplace_back(std::exchange(at, at + std::max(bytes, column.pitch)), bytes);
    for (size_t axis = 0; axis < rank; axis++) {
      if (std::exchange(extents[axis], shape[axis]) == shape[axis]) continue;
      differ = true;
      lie_in_place &= axis == 0;
    }
  }
  column.pitch = 0;
  if (!differ) return own;
  shape.insert(shape.begin(), count);
  column.bytes = checked_bytes(shape, column.dtype.size);
  Buffer out = lie_in_place ? column.host : field.take_buffer(column.bytes);
  pad(samples, own, shape, field.padding, out.get());
  column.host = std::move(out);
  return own;
}

}  // namespace sampletrack
