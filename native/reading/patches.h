// Where a sample's patch lies: a pure function of the seed, the epoch, the position and the sample.
// Users' runs depend on it, so it must never change.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/field_source.h"
#include "order/draws.h"
#include "order/schedule.h"

namespace sampletrack {

struct CropOptions {
  Shape shape;
  std::vector<int> axes;  // one for each extent; negative ones count from the last
  // The chance of centring on one of the dataset's companion's points; 0 if it has none.
  double center_prob = 0;
};

class Patch {
 public:
  // `crop` outlives it.
  Patch(const CropOptions& crop, int64_t seed, Cursor place);

  bool wants_center() const { return wants_center_; }

  // The sample's extents on the axes that are cut. Throws ArgumentError if it lacks them.
  Shape extents_of(const View& view) const;

  // Call one of these, once. `points` is the located array of candidates.
  Shape start_anywhere(const Shape& extents);
  Shape start_at_one_of(const Sample& points, const Shape& extents, Caching caching);

  Box box_in(const View& view, const Shape& start) const;

 private:
  size_t axis_in(const View& view, size_t i) const;

  const CropOptions& crop_;
  Draws draws_;
  bool wants_center_;
};

}  // namespace sampletrack
