#include "formats/npy/npy_stacks.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "formats/npy/survey.h"

namespace sampletrack {
namespace {

std::optional<int64_t> take_row(std::string_view& name) {
  const size_t open = name.rfind('[');
  if (open == std::string_view::npos || !name.ends_with(']')) return std::nullopt;
  int64_t row = 0;
  const auto [end, error] = std::from_chars(name.begin() + open + 1, name.end() - 1, row);
  if (error != std::errc() || end != name.end() - 1 || row < 0) return std::nullopt;
  name = name.substr(0, open);
  return row;
}

}  // namespace

NpyStacks::NpyStacks(const FieldContext& context, const FieldFiles& files, StackLayouts layouts,
                     std::vector<int64_t> starts, int64_t window_bytes)
    : FieldSource(context, files),
      listed_(std::move(layouts)),
      starts_(std::move(starts)),
      cache_(*this, listed_, window_bytes) {}

NpyStacks::Row NpyStacks::place(int64_t index) const {
  const int64_t file = std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
  return {file, index - starts_[file]};
}

void NpyStacks::write_source_info(int64_t index, std::string& out) const {
  const Row at = place(index);
  out = files().label(at.file);
  if (!files().member.empty()) out.append(":").append(files().member);
  std::array<char, 24> digits{'['};
  char* end = std::to_chars(digits.begin() + 1, digits.end() - 1, at.row).ptr;
  out.append(digits.data(), end).push_back(']');
}

std::optional<int64_t> NpyStacks::index_of(std::string_view source_info) const {
  const auto row = take_row(source_info);
  if (const std::string& member = files().member; !member.empty()) {
    if (!source_info.ends_with(":" + member)) return std::nullopt;
    source_info.remove_suffix(member.size() + 1);
  }
  const auto file = file_named(source_info);
  if (!row || !file || *row >= samples_in(*file)) return std::nullopt;
  return starts_[*file] + *row;
}

void NpyStacks::add_to_fingerprint(Hash& hash, bool rooted) const {
  FieldSource::add_to_fingerprint(hash, rooted);
  for (const int64_t start : starts_) hash.add(start);
  // The shapes tell a pack of the same samples in another order.
  for (const auto& layout : listed_) {
    if (!layout) continue;
    for (const int64_t extent : layout->shapes()) hash.add(extent);
  }
}

Sample NpyStacks::find(int64_t index, bool refresh) const {
  const Row at = place(index);
  OpenStack open = cache_.get(at.file, refresh);
  auto near = cache_.windowed(at.file, open, at.row);
  Sample sample;
  sample.view = near ? std::move(near->view) : open.layout->row(at.row);
  sample.name = files().names[at.file];
  sample.version = open.layout->version();
  sample.bytes = std::move(near ? near->bytes : open.bytes);
  sample.index = std::move(open.layout);
  return sample;
}

std::optional<Exemplar> NpyStacks::probe(int64_t file) const {
  if (samples_in(file) == 0) return std::nullopt;
  return Exemplar{starts_[file], listed_[file]->row(0), ""};
}

template <typename Visit>
bool NpyStacks::for_each_stack(std::span<const int64_t> indices, const Visit& visit) const {
  std::vector<Row> rows(indices.size());
  for (int64_t slot = 0; slot < std::ssize(indices); slot++) {
    rows[slot] = place(indices[slot]);
    rows[slot].slot = slot;
  }
  if (listed_.size() > 1) std::ranges::stable_sort(rows, {}, &Row::file);
  for (auto first = rows.begin(); first != rows.end();) {
    const auto last = std::ranges::upper_bound(first, rows.end(), first->file, {}, &Row::file);
    if (!visit(first->file, std::span<const Row>(first, last))) return false;
    first = last;
  }
  return true;
}

bool NpyStacks::is_uniform() const {
  return std::ranges::all_of(listed_, &StackLayout::is_uniform);
}

bool NpyStacks::has_usual_rows(const StackLayout& layout) const {
  const View& whole = layout.whole();
  return layout.is_uniform() && whole.dtype == exemplar().view.dtype && !whole.swapped &&
         whole.is_contiguous() &&
         std::ranges::equal(std::span(whole.shape).subspan(1), exemplar().view.shape);
}

// Rows small enough for a system call to matter, whose pages stay cached from epoch to epoch.
bool NpyStacks::stays_resident() const {
  constexpr int64_t kLargestRow = 32 << 10;
  constexpr size_t kMostStacks = 1024;
  static const int64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  const int64_t row_bytes = exemplar().view.bytes();
  return row_bytes <= kLargestRow && listed_.size() <= kMostStacks &&
         size() <= memory / 4 / std::max<int64_t>(row_bytes, 1);
}

bool NpyStacks::read_uniform(std::span<const int64_t> indices, std::byte* out, bool warm) const {
  const int64_t bytes = exemplar().view.bytes();
  StackLayouts layouts;  // They own the versions that the requests point to.
  std::vector<Request> requests;
  std::vector<Range> ranges;
  ranges.reserve(indices.size());  // The requests point into it too.
  const bool usual = for_each_stack(indices, [&](int64_t file, std::span<const Row> rows) {
    const auto [layout, held] = cache_.get(file, false);
    if (!has_usual_rows(*layout)) return false;
    const size_t first = ranges.size();
    for (size_t i = 0; i < rows.size(); i++) {
      if (i > 0 && rows[i].row == rows[i - 1].row + 1 && rows[i].slot == rows[i - 1].slot + 1) {
        ranges.back().count += bytes;
      } else {
        ranges.push_back(
            {layout->whole().offset + rows[i].row * bytes, bytes, out + rows[i].slot * bytes});
      }
    }
    const Request request{files().names[file], &layout->version(),
                          std::span(ranges).subspan(first)};
    if (held) {
      for (const Range& range : request.ranges)
        held->read(range.offset, Bytes(range.out, range.count));
      return store().version(request.name) == layout->version();
    }
    layouts.push_back(layout);
    requests.push_back(request);
    return true;
  });
  if (!usual) return false;
  const bool resident = warm && access().may_map && stays_resident();
  store().read(requests, resident ? Locality::kResident : Locality::kUnknown);
  return true;
}

// The layouts are known, so locating reads nothing.
bool NpyStacks::prefetch(std::span<const int64_t> indices, bool with_data) const {
  if (!with_data) return false;
  const int64_t bytes = exemplar().view.bytes();
  StackLayouts layouts;
  std::vector<Request> requests;
  std::vector<Range> ranges;
  ranges.reserve(indices.size());
  const bool usual = for_each_stack(indices, [&](int64_t file, std::span<const Row> rows) {
    const StackLayout& layout = *layouts.emplace_back(cache_.layout(file));
    if (layout.is_deflated()) return true;
    if (!has_usual_rows(layout)) return false;
    for (const Row& row : rows) ranges.push_back({layout.whole().offset + row.row * bytes, bytes});
    requests.push_back(
        {files().names[file], &layout.version(), std::span(ranges).last(rows.size())});
    return true;
  });
  if (usual) store().prefetch(requests);
  return usual;
}

std::unique_ptr<FileSurvey> NpyStacks::survey(int64_t file) const {
  if (!listed_[file] || samples_in(file) != listed_[file]->rows()) return nullptr;
  const char* name = files().names[file];
  return std::make_unique<NpySurvey>(
      *this, file, [name](std::string_view cause) { return DataError(name, ": ", cause); },
      [this, file](NpySurvey& survey) { measure(file, survey); });
}

void NpyStacks::measure(int64_t file, NpySurvey& survey) const {
  auto layout = listed_[file];
  survey.has_shapes_table = !layout->is_uniform();
  survey.has_samples = layout->rows() > 0;
  if (!survey.has_samples) return;
  if (layout->version() != survey.version()) {
    layout = std::make_shared<StackLayout>(store(), files().names[file], files().member);
  }
  if (layout->rows() == 0) throw DataError("it has lost its rows since the dataset was opened");
  const View first = layout->row(0);
  require_usual_kind(first);
  survey.smallest = survey.largest = first.shape;
  const size_t rank = first.numpy_shape().size();
  for (size_t i = 0; i < layout->shapes().size(); i++) {
    survey.smallest[i % rank] = std::min(survey.smallest[i % rank], layout->shapes()[i]);
    survey.largest[i % rank] = std::max(survey.largest[i % rank], layout->shapes()[i]);
  }
}

}  // namespace sampletrack
