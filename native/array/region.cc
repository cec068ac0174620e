#include "array/region.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace sampletrack {
namespace {

std::vector<int> resolve_axes(const Region& region, int rank) {
  std::vector<int> axes = region.axes;
  if (axes.empty()) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (int& axis : axes) {
    if (axis < -rank || axis >= rank) {
      throw ArgumentError("roi_axes has ", axis, ", but the array has ", rank, " dimensions");
    }
    if (axis < 0) axis += rank;
  }
  for (const int axis : axes) {
    if (std::ranges::count(axes, axis) > 1)
      throw ArgumentError("roi_axes names axis ", axis, " twice");
  }
  for (const size_t count :
       {region.start.size(), region.end.size(), region.shape.size(), region.rel_start.size(),
        region.rel_end.size(), region.rel_shape.size()}) {
    if (count <= 1 || count == axes.size()) continue;
    throw ArgumentError("the region has ", count, " values for ", axes.size(),
                        " axes; use roi_axes ",
                        "to cut only some axes, or roi_fields to cut only some fields");
  }
  return axes;
}

// Relative values are scaled in single precision, which decides how halves round.
std::pair<double, double> interval(const Region& region, size_t i, int64_t extent) {
  const auto scaled = [extent](float share) -> double {
    return share * static_cast<float>(extent);
  };
  // A single value serves every axis.
  const auto at = [i](const auto& values) { return values[values.size() == 1 ? 0 : i]; };
  double start = 0;
  if (!region.start.empty()) start = at(region.start);
  if (!region.rel_start.empty()) start = scaled(at(region.rel_start));
  auto end = static_cast<double>(extent);
  if (!region.end.empty()) {
    end = at(region.end);
  } else if (!region.rel_end.empty()) {
    end = scaled(at(region.rel_end));
  } else if (!region.shape.empty()) {
    end = start + at(region.shape);
  } else if (!region.rel_shape.empty() && !region.rel_start.empty()) {
    end *= double{at(region.rel_start)} + double{at(region.rel_shape)};
  } else if (!region.rel_shape.empty()) {
    end = start + scaled(at(region.rel_shape));
  }
  constexpr double kFar = 1e15;
  const bool ordered = -kFar < start && start <= end && end < kFar;  // false for NaN too
  if (!ordered) throw ArgumentError("a region cannot start at ", start, " and end at ", end);
  return {start, end};
}

void split_from(Box box, size_t axis, int64_t max_elements, std::vector<Box>& out) {
  const int64_t inner = volume(std::span(box.shape).subspan(axis + 1));
  const int64_t end = box.start[axis] + box.shape[axis];
  const int64_t pitch = std::max<int64_t>(1, max_elements / inner);
  for (; box.start[axis] < end; box.start[axis] += pitch) {
    box.shape[axis] = std::min(pitch, end - box.start[axis]);
    if (inner > max_elements) {
      split_from(box, axis + 1, max_elements, out);
    } else {
      out.push_back(box);
    }
  }
}

}  // namespace

Box Region::resolve(const Shape& extents) const {
  Box box = Box::whole(extents);
  const std::vector<int> chosen = resolve_axes(*this, static_cast<int>(extents.size()));
  for (size_t i = 0; i < chosen.size(); i++) {
    const int64_t extent = extents[chosen[i]];
    const auto [from, to] = interval(*this, i, extent);
    int64_t first = std::llround(from);
    int64_t last = std::llround(to);
    if (bounds == Bounds::kTrim) {
      first = std::clamp<int64_t>(first, 0, extent);
      last = std::clamp<int64_t>(last, 0, extent);
    } else if (bounds == Bounds::kError && (first < 0 || last > extent)) {
      throw ArgumentError("the region ", first, ":", last, " of axis ", chosen[i],
                          " is out of bounds for the shape ", shape_text(extents),
                          "; out_of_bounds_policy can be \"pad\" or \"trim_to_shape\"");
    }
    box.start[chosen[i]] = first;
    box.shape[chosen[i]] = last - first;
  }
  return box;
}

std::vector<Box> split(const Box& box, int64_t max_elements) {
  if (volume(box.shape) == 0) return {};
  if (volume(box.shape) <= max_elements) return {box};
  std::vector<Box> pieces;
  split_from(box, 0, max_elements, pieces);
  return pieces;
}

}  // namespace sampletrack
