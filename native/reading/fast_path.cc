#include "reading/fast_path.h"

#include <utility>

namespace sampletrack {
namespace {

bool is_plain_copy(const FieldState& field) {
  const View& usual = field.source.exemplar().view;
  return !field.cut && !usual.swapped && usual.is_contiguous() &&
         field.source.pieces()[0].source->context.access.caching == Caching::kCached;
}

template <typename Work>
bool holds(const Work& work) {
  try {
    return work();
  } catch (const DataError&) {
    return false;
  }
}

template <typename Work>
bool holds_for_each_run(BatchTask& task, size_t field, const Work& work) {
  std::atomic<bool> hit = true;
  task.for_each_run(field, [&](int64_t first, int64_t last) {
    if (hit && !holds([&] { return work(first, last); })) hit = false;
  });
  return hit;
}

std::optional<Column> read_measured(BatchTask& task, size_t field) {
  FieldState& state = task.fields[field];
  std::vector<Measured> samples(task.size());
  const auto run = [&samples](int64_t first, int64_t last) {
    return std::span(samples).subspan(first, last - first);
  };
  const bool measured = holds_for_each_run(task, field, [&](int64_t first, int64_t last) {
    return state.source.measure(task.indices(first, last), run(first, last));
  });
  if (!measured) return std::nullopt;

  const View& usual = state.source.exemplar().view;
  Column column{usual.dtype, usual.shape.size(), {}, 0, {}, {}};
  int64_t largest = 0;
  for (const Measured& sample : samples) {
    // A damaged file is to be told by its header, and not by running out of memory.
    if (sample.bytes > kLargestMeasured) return std::nullopt;
    column.bytes += sample.bytes;
    largest = std::max(largest, sample.bytes);
  }
  if (task.defers(column.bytes) && largest >= task.options.defer_from) return std::nullopt;
  if (!state.padding.empty()) {
    column.pitch = largest;
    column.bytes = largest * task.size();
  }
  column.shapes.resize(task.size() * column.rank);
  column.host = state.take_buffer(column.bytes);
  std::byte* out = column.host.get();
  int64_t* shape = column.shapes.data();
  for (Measured& sample : samples) {
    sample.out = std::exchange(out, out + std::max(sample.bytes, column.pitch));
    sample.shape = std::exchange(shape, shape + column.rank);
  }
  const bool read = holds_for_each_run(task, field, [&](int64_t first, int64_t last) {
    return state.source.read_measured(task.indices(first, last), run(first, last),
                                      !task.gait.prefetches);
  });
  return read ? std::optional(std::move(column)) : std::nullopt;
}

}  // namespace

bool FastPath::Assumption::should_try() {
  if (!possible_) return false;
  if (pause_ <= 0) return true;
  pause_--;
  return false;
}

void FastPath::Assumption::record(bool hit) {
  constexpr int kLongestPause = 64;
  const int pause = hit ? 0 : std::min(kLongestPause, 2 * paused_for_ + 1);
  paused_for_ = pause;
  pause_ = pause / 2;
}

FastPath::FastPath(const FieldState& field)
    : uniform_(is_plain_copy(field) && field.source.is_uniform()),
      measurable_(is_plain_copy(field) && field.source.is_measurable()) {}

std::optional<Column> FastPath::read_uniform(BatchTask& task, size_t field) const {
  FieldState& state = task.fields[field];
  const View& usual = state.source.exemplar().view;
  const int64_t bytes = checked_bytes({{task.size(), state.usual_bytes}}, 1);
  Column column{usual.dtype, usual.shape.size(), {}, bytes, state.take_buffer(bytes), {}};
  const auto read_run = [&](int64_t first, int64_t last) {
    std::vector<std::byte*> out(last - first);
    for (int64_t i = first; i < last; i++) {
      out[i - first] = column.host.get() + i * state.usual_bytes;
    }
    return state.source.read_uniform(task.indices(first, last), out, !task.gait.prefetches);
  };
  // A whole run is read before it is checked, so after a miss a few samples go first.
  constexpr int64_t kTrialSamples = 4;
  if (uniform_.has_missed()) {
    const auto scope = task.holding();
    if (!holds([&] { return read_run(0, std::min(task.size(), kTrialSamples)); })) return {};
  }
  if (!holds_for_each_run(task, field, read_run)) return std::nullopt;
  column.shapes.resize(task.size() * column.rank);
  for (size_t axis = 0; axis < column.rank; axis++) {
    const int64_t extent = usual.shape[axis];
    for (size_t at = axis; at < column.shapes.size(); at += column.rank) column.shapes[at] = extent;
  }
  return column;
}

bool FastPath::read(BatchTask& task, size_t field) {
  const FieldState& state = task.fields[field];
  if (state.usually_deferred && task.defers(task.usual_bytes(field))) return false;
  std::optional<Column> column;
  if (uniform_.should_try()) uniform_.record((column = read_uniform(task, field)).has_value());
  if (!column && measurable_.should_try()) {
    column = read_measured(task, field);
    // A format may have gone by what it remembers, which the miss has made it forget.
    if (!column && !measurable_.has_missed()) column = read_measured(task, field);
    measurable_.record(column.has_value());
  }
  bool is_sound = column.has_value();
  if (column && state.checks_pictures) {
    find_bad_pictures(state.source, task.batch.step.indices, *column,
                      [&is_sound](int64_t /*slot*/, const DataError&) { is_sound = false; });
  }
  if (!column || !is_sound) return false;
  task.batch.columns[field] = std::move(*column);
  task.batch.paths[field].fast = 1;
  return true;
}

}  // namespace sampletrack
