#include "formats/npy/npy_stacks.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/blocks.h"
#include "formats/npy/survey.h"

namespace sampletrack {
namespace {

// Rows that adjoin both in the file and in the batch share a range. The file's start at `first`.
[[gnu::always_inline]] inline void append(Range range, std::byte* out, std::vector<Range>& ranges,
                                          size_t first) {
  Range* last = ranges.size() > first ? &ranges.back() : nullptr;
  if (last != nullptr && last->end() == range.offset && last->out + last->count == out) {
    last->count += range.count;
  } else {
    ranges.push_back({range.offset, range.count, out});
  }
}

}  // namespace

NpyStacks::NpyStacks(const FieldContext& context, const FieldFiles& files, StackLayouts layouts,
                     Starts starts, int64_t group_bytes)
    : RowSource(context, files, std::move(starts)),
      listed_(std::move(layouts)),
      cache_(*this, listed_, group_bytes) {
  for (const auto& layout : listed_) {
    if (layout) stored_bytes_ = std::min(stored_bytes_ + layout->image().bytes, INT64_MAX / 2);
  }
}

void NpyStacks::add_to_fingerprint(Hash& hash) const {
  RowSource::add_to_fingerprint(hash);
  // The shapes tell a pack of the same samples in another order.
  for (const auto& layout : listed_) {
    if (!layout) continue;
    for (const int64_t extent : layout->shapes()) hash.add(extent);
  }
}

Sample NpyStacks::find(int64_t index, bool refresh) const {
  const Row at = starts.member_of(index);
  OpenStack open = cache_.get(at.group, refresh);
  auto near = cache_.with_neighbours(at.group, open, at.within);
  Sample sample;
  sample.view = near ? std::move(near->view) : open.layout->sample(at.within);
  sample.name = files.names[at.group];
  sample.version = open.layout->version();
  sample.bytes = std::move(near ? near->bytes : open.bytes);
  sample.index = std::move(open.layout);
  return sample;
}

std::optional<Exemplar> NpyStacks::probe(int64_t file) const {
  if (starts.count(file) == 0) return std::nullopt;
  return Exemplar{starts.first(file), listed_[file]->sample(0), ""};
}

template <typename Visit>
bool NpyStacks::for_each_stack(std::span<const int64_t> indices, const Visit& visit) const {
  const auto slots = std::views::iota(int64_t{0}, std::ssize(indices));
  const auto in_only_file = [indices](int64_t slot) { return Row{0, indices[slot], slot}; };
  if (listed_.size() == 1) return visit(0, slots | std::views::transform(in_only_file));
  return starts.for_each_group(indices, visit);
}

bool NpyStacks::is_uniform() const {
  return std::ranges::all_of(listed_, &StackLayout::is_uniform);
}

bool NpyStacks::has_plain_rows(const StackLayout& layout) const {
  const auto& first = layout.plain_sample();
  return first && same_kind(*first, files.usual().view);
}

template <typename Ranges>
bool NpyStacks::read_rows(std::span<const int64_t> indices, bool warm,
                          const Ranges& ranges_of) const {
  StackLayouts layouts;  // They own the versions that the requests point to.
  std::vector<Request> requests;
  std::vector<Range> ranges;
  ranges.reserve(indices.size());  // The requests point into it too.
  const bool plain = for_each_stack(indices, [&](int64_t file, auto rows) {
    const auto [layout, held] = cache_.get(file, false);
    const size_t first = ranges.size();
    if (!has_plain_rows(*layout) || !ranges_of(*layout, rows, ranges)) return false;
    const Request request{files.names[file], &layout->version(), std::span(ranges).subspan(first)};
    layouts.push_back(layout);
    if (!held) {
      requests.push_back(request);
      return true;
    }
    for (const Range& one : request.ranges) held->read(one.offset, Bytes(one.out, one.count));
    return context.store.version(request.name) == layout->version();
  });
  if (!plain) return false;
  read_held(context.store, requests, locality(*this, warm, stored_bytes_));
  return std::ranges::all_of(
      layouts, [this](const auto& layout) { return layout->shapes_are_current(context.store); });
}

bool NpyStacks::read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                             bool warm) const {
  return read_rows(indices, warm, [&](const StackLayout& layout, auto rows, auto& ranges) {
    if (!layout.is_uniform() || layout.plain_sample()->shape != files.usual().view.shape)
      return false;
    const size_t first = ranges.size();
    for (const Row& row : rows) append(layout.range_of(row.within), out[row.slot], ranges, first);
    return true;
  });
}

bool NpyStacks::measure(std::span<const int64_t> indices, std::span<Measured> samples) const {
  return for_each_stack(indices, [&](int64_t file, auto rows) {
    const auto layout = cache_.layout(file);
    if (!has_plain_rows(*layout)) return false;
    for (const Row& row : rows) samples[row.slot].bytes = layout->range_of(row.within).count;
    return true;
  });
}

bool NpyStacks::read_measured(std::span<const int64_t> indices, std::span<const Measured> samples,
                              bool warm) const {
  return read_rows(indices, warm, [&](const StackLayout& layout, auto rows, auto& ranges) {
    const size_t first = ranges.size();
    for (const Row& row : rows) {
      const Measured& sample = samples[row.slot];
      const Range range = layout.range_of(row.within);
      if (range.count != sample.bytes) return false;
      layout.write_shape(row.within, sample.shape);
      append(range, sample.out, ranges, first);
    }
    return true;
  });
}

bool NpyStacks::read_slices(std::span<const Slice> slices, bool warm) const {
  std::vector<int64_t> indices(slices.size());
  std::ranges::transform(slices, indices.begin(), &Slice::index);
  return read_rows(indices, warm, [&](const StackLayout& layout, auto rows, auto& ranges) {
    const size_t first = ranges.size();
    for (const Row& row : rows) {
      const auto& [index, whole, own] = slices[row.slot];
      const Range range = layout.range_of(row.within);
      if (range.count != whole) return false;
      append({range.offset + own.offset, own.count}, own.out, ranges, first);
    }
    return true;
  });
}

// The layouts are known, so locating reads nothing.
bool NpyStacks::plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const {
  if (!with_data || indices.empty()) return with_data;
  return for_each_stack(indices, [&](int64_t file, auto rows) {
    const auto layout = cache_.layout(file);
    if (layout->is_deflated()) return true;
    if (!layout->has_ranges()) return false;
    Range run = layout->range_of((*rows.begin()).within);
    for (const Row& row : rows) {
      const Range next = layout->range_of(row.within);
      if (next.offset < run.offset || next.offset >= run.end() + kBlock) {
        held.expect(context.store, files.names[file], std::exchange(run, next));
      }
      run.count = std::max(run.count, next.end() - run.offset);
    }
    held.expect(context.store, files.names[file], run);
    return true;
  });
}

int64_t NpyStacks::stored_bytes(int64_t first, int64_t last) const {
  const Row at = starts.member_of(first);
  const StackLayout& layout = *listed_[at.group];
  if (!layout.has_ranges()) return (last - first) * layout.sample(0).bytes();
  return layout.range_of(at.within + last - first - 1).end() - layout.range_of(at.within).offset;
}

std::unique_ptr<FileSurvey> NpyStacks::survey(int64_t file) const {
  if (!listed_[file] || starts.count(file) != listed_[file]->samples()) return nullptr;
  const char* name = files.names[file];
  return std::make_unique<NpySurvey>(
      *this, file, [name](std::string_view cause) { return DataError(name, ": ", cause); },
      [this, file](NpySurvey& survey) { inspect(file, survey); });
}

void NpyStacks::inspect(int64_t file, NpySurvey& survey) const {
  auto layout = listed_[file];
  survey.has_shapes_table = !layout->is_uniform();
  survey.has_samples = layout->samples() > 0;
  if (!survey.has_samples) return;
  if (layout->version() != survey.version()) {
    layout = std::make_shared<StackLayout>(context.store, files, file);
  }
  if (layout->samples() == 0) throw DataError("it has lost its rows since the dataset was opened");
  const View first = layout->sample(0);
  files.require_usual_kind(first);
  survey.smallest = survey.largest = first.shape;
  const size_t rank = first.numpy_shape().size();
  for (size_t i = 0; i < layout->shapes().size(); i++) {
    survey.smallest[i % rank] = std::min(survey.smallest[i % rank], layout->shapes()[i]);
    survey.largest[i % rank] = std::max(survey.largest[i % rank], layout->shapes()[i]);
  }
}

}  // namespace sampletrack
