// Turns a box of a stored array into the few file spans that hold it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "array/array.h"
#include "array/region.h"

namespace sampletrack {

struct Axis {
  int64_t extent;
  int64_t from_stride;
  int64_t to_stride;
};

// One read, and how its bytes spread over the output: `run` bytes at each point of `axes`.
struct Span {
  int64_t offset;  // in the source
  int64_t length;
  int64_t target;  // in the output
  int64_t run;
  std::span<const Axis> axes;

  // Calls copy(from, to) with each run's offset in the span and in the output.
  template <typename Copy>
  void for_each_run(const Copy& copy) const {
    visit(axes, 0, target, copy);
  }

 private:
  template <typename Copy>
  static void visit(std::span<const Axis> axes, int64_t from, int64_t to, const Copy& copy) {
    if (axes.empty()) return copy(from, to);
    const Axis axis = axes[0];
    for (int64_t i = 0; i < axis.extent; i++, from += axis.from_stride, to += axis.to_stride) {
      if (axes.size() == 1) {
        copy(from, to);
      } else {
        visit(axes.subspan(1), from, to, copy);
      }
    }
  }
};

// Whether part of the box lies outside the array.
bool needs_fill(const View& view, const Box& box);

// How many of the box's bytes lie together, both in the source and in the output.
int64_t run_bytes(const View& view, const Box& box);

// The output is the box in C order. Spans come in the source's order. Runs less than a page apart
// share a span, up to `max_length`; a single longer run is one span.
void for_each_span(const View& view, const Box& box, int64_t max_length,
                   const std::function<void(const Span&)>& visit);

}  // namespace sampletrack
