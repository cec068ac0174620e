#include "array/spans.h"

#include <algorithm>

#include "base/blocks.h"

namespace sampletrack {

bool needs_fill(const View& view, const Box& box) {
  for (size_t d = 0; d < box.shape.size(); d++) {
    if (box.start[d] < 0 || box.start[d] + box.shape[d] > view.shape[d]) return true;
  }
  return false;
}

void for_each_span(const View& view, const Box& box, int64_t max_length,
                   const std::function<void(const Span&)>& visit) {
  const Shape to_strides = c_strides(box.shape, view.dtype.size);
  int64_t from = view.offset;
  int64_t to = 0;
  std::vector<Axis> axes;
  for (size_t d = 0; d < box.shape.size(); d++) {
    const int64_t first = std::max<int64_t>(box.start[d], 0);
    const int64_t count = std::min(box.start[d] + box.shape[d], view.shape[d]) - first;
    if (count <= 0) return;
    from += first * view.strides[d];
    to += (first - box.start[d]) * to_strides[d];
    if (count > 1) axes.push_back({count, view.strides[d], to_strides[d]});
  }
  std::ranges::sort(axes, std::greater(), &Axis::from_stride);

  int64_t run = view.dtype.size;
  for (; !axes.empty() && axes.back().from_stride == run && axes.back().to_stride == run;
       axes.pop_back()) {
    run *= axes.back().extent;
  }

  // Take whole axes into the span while they fit, then as much of the next one as fits.
  size_t outer = axes.size();
  int64_t length = run;
  int64_t pitch = 1;
  for (; outer > 0; outer--) {
    const Axis& axis = axes[outer - 1];
    if (axis.from_stride - length >= kBlock) break;
    const int64_t fits = std::max<int64_t>(0, max_length - length) / axis.from_stride + 1;
    if (fits < axis.extent) {
      pitch = fits;
      break;
    }
    length += (axis.extent - 1) * axis.from_stride;
  }
  if (outer == 0) return visit({from, length, to, run, axes});

  const Axis cut = axes[outer - 1];
  const Span loops{0, 0, to, 0, std::span(axes).first(outer - 1)};
  loops.for_each_run([&](int64_t from_shift, int64_t target) {
    for (int64_t i = 0; i < cut.extent; i += pitch) {
      const int64_t count = std::min(pitch, cut.extent - i);
      axes[outer - 1].extent = count;
      visit({from + from_shift + i * cut.from_stride, length + (count - 1) * cut.from_stride,
             target + i * cut.to_stride, run,
             std::span(axes).subspan(count == 1 ? outer : outer - 1)});
    }
  });
}

int64_t run_bytes(const View& view, const Box& box) {
  int64_t run = 0;
  for_each_span(view, box, INT32_MAX, [&run](const Span& span) { run = span.run; });
  return run;
}

}  // namespace sampletrack
