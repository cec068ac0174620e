#include "reading/patches.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "reading/sample_reader.h"

namespace sampletrack {
namespace {

template <typename T>
double value_at(const std::byte* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof(T));
  return static_cast<double>(value);
}

double coordinate(const std::byte* bytes, const DType& dtype) {
  if (dtype.kind == 'f') return dtype.size == 4 ? value_at<float>(bytes) : value_at<double>(bytes);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, dtype.size);
  const int unused = 64 - 8 * static_cast<int>(dtype.size);
  return dtype.kind == 'u' ? static_cast<double>(bits)
                           : static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

void require_points(const View& view, size_t axes) {
  const DType& dtype = view.dtype;
  const bool is_list = view.shape.size() == 1 && axes == 1;
  const bool is_table = view.shape.size() == 2 && std::cmp_equal(view.shape[1], axes);
  const bool is_real = !dtype.complex && dtype.kind != 'b' && dtype != DType{'f', 2};
  if ((is_list || is_table) && is_real) return;
  throw DataError("it is ", kind_text(view), ", but crop_centers needs integers of shape (n, ",
                  axes, "), with a point in each row, as np.argwhere gives them for a mask ",
                  "that has only the axes which crop cuts");
}

}  // namespace

Patch::Patch(const CropOptions& crop, int64_t seed, Cursor place)
    : crop_(crop),
      draws_("patch", {static_cast<uint64_t>(seed), static_cast<uint64_t>(place.epoch),
                       static_cast<uint64_t>(place.position)}),
      wants_center_(draws_.chance(crop.center_prob)) {}

// The axes are those of the complex array, so its last axis of 2 is never cut.
size_t Patch::axis_in(const View& view, size_t i) const {
  const int rank = static_cast<int>(view.shape.size()) - int{view.dtype.complex};
  const int axis = crop_.axes[i];
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  throw ArgumentError("crop=", shape_text(crop_.shape), " cuts axis ", axis, ", but its shape is ",
                      shape_text(view.numpy_shape()), "; use roi_fields to cut only some fields");
}

Shape Patch::extents_of(const View& view) const {
  Shape extents;
  for (size_t i = 0; i < crop_.shape.size(); i++) {
    extents.push_back(view.shape[axis_in(view, i)]);
    for (size_t other = 0; other < i; other++) {
      if (axis_in(view, other) != axis_in(view, i)) continue;
      throw ArgumentError("roi_axes names axis ", axis_in(view, i), " twice");
    }
  }
  return extents;
}

Shape Patch::start_anywhere(const Shape& extents) {
  Shape start;
  for (size_t i = 0; i < extents.size(); i++) {
    start.push_back(draws_.below(std::max<int64_t>(extents[i] - crop_.shape[i], 0) + 1));
  }
  return start;
}

Shape Patch::start_at_one_of(const Sample& points, const Shape& extents, Caching caching) {
  const View& view = points.view;
  if (volume(view.shape) == 0) return start_anywhere(extents);
  require_points(view, extents.size());
  Box row = Box::whole(view.shape);
  row.start[0] = draws_.below(view.shape[0]);
  row.shape[0] = 1;
  std::vector<std::byte> bytes(extents.size() * view.dtype.size);
  SampleReader reader(caching);
  reader.read(points, row, bytes.data());
  reader.finish();

  Shape start;
  for (size_t i = 0; i < extents.size(); i++) {
    const double at = std::floor(coordinate(&bytes[i * view.dtype.size], view.dtype));
    const bool inside = at >= 0 && at < static_cast<double>(extents[i]);  // false for NaN too
    if (!inside) {
      throw DataError("its point in row ", row.start[0], " has ", at, " in column ", i, ", which ",
                      "is outside the sample's ", shape_text(extents), "; a point is an index ",
                      "along each axis that crop cuts, in their order");
    }
    const int64_t last = std::max<int64_t>(extents[i] - crop_.shape[i], 0);
    start.push_back(std::clamp<int64_t>(static_cast<int64_t>(at) - crop_.shape[i] / 2, 0, last));
  }
  return start;
}

Box Patch::box_in(const View& view, const Shape& start) const {
  Box box = Box::whole(view.shape);
  for (size_t i = 0; i < start.size(); i++) {
    box.start[axis_in(view, i)] = start[i];
    box.shape[axis_in(view, i)] = crop_.shape[i];
  }
  return box;
}

}  // namespace sampletrack
