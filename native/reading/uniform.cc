#include "reading/uniform.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "reading/private_files.h"

namespace sampletrack {
namespace {

// A mapping pays where rows are small enough for the system call to matter, and where its pages
// stay cached from one epoch to the next.
bool is_worth_mapping(const Field& field, int64_t row_bytes) {
  constexpr int64_t kLargestRow = 32 << 10;
  constexpr size_t kMostStacks = 1024;
  if (!field.stacked || row_bytes > kLargestRow || field.stacks.size() > kMostStacks) return false;
  return field.size() * row_bytes <= ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / 4;
}

}  // namespace

UniformReader::UniformReader(const Dataset& dataset, size_t field)
    : dataset_(dataset),
      field_index_(field),
      field_(dataset.catalog().fields()[field]),
      exemplar_(dataset.exemplar(field)),
      bytes_(exemplar_.view.bytes()),
      possible_(!dataset.access().direct && !exemplar_.view.swapped &&
                exemplar_.view.is_contiguous() &&
                (field_.stacked ? std::ranges::all_of(field_.stacks, &StackLayout::is_uniform)
                                : !exemplar_.header.empty())),
      worth_mapping_(possible_ && dataset.access().may_map && is_worth_mapping(field_, bytes_)) {}

bool UniformReader::should_try() {
  if (!possible_) return false;
  if (pause_ <= 0) return true;
  pause_--;
  return false;
}

void UniformReader::record(bool hit) {
  constexpr int kLongestPause = 64;
  const int pause = hit ? 0 : std::min(kLongestPause, 2 * paused_for_ + 1);
  paused_for_ = pause;
  pause_ = pause / 2;
}

template <typename Visit>
bool UniformReader::for_each_stack(std::span<const int64_t> indices, const Visit& visit) const {
  std::vector<Row> rows;
  rows.reserve(indices.size());
  for (const int64_t index : indices) rows.push_back({field_.place(index), std::ssize(rows)});
  if (field_.stacks.size() > 1) std::ranges::stable_sort(rows, {}, &Row::file);
  for (auto first = rows.begin(); first != rows.end();) {
    const auto last = std::ranges::upper_bound(first, rows.end(), first->file, {}, &Row::file);
    if (!visit(std::span<const Row>(first, last))) return false;
    first = last;
  }
  return true;
}

bool UniformReader::read(std::span<const int64_t> indices, std::byte* out, bool warm) const {
  try {
    if (!field_.stacked) return read_files(indices, out);
    const bool mapped = warm && worth_mapping_ && MappedFile::is_guarded();
    return for_each_stack(indices, [&](auto rows) { return read_stack(rows, out, mapped); });
  } catch (const DataError&) {
    return false;
  }
}

bool UniformReader::read_files(std::span<const int64_t> indices, std::byte* out) const {
  std::string header(exemplar_.header.size(), '\0');
  const int64_t total = std::ssize(header) + bytes_;
  // Within one page, a single read cannot straddle a truncation and a rewrite.
  const bool can_tear = total > kBlock;
  // Opening a few files and then reading them is quicker than alternating.
  constexpr size_t kGroup = 8;
  std::array<Descriptor, kGroup> opened;
  const size_t group = has_private_descriptors() ? kGroup : 1;
  for (size_t i = 0; i < indices.size(); i++) {
    if (i % group == 0) {
      opened = {};
      std::array<const char*, kGroup> names{};
      const size_t count = std::min(group, indices.size() - i);
      for (size_t j = 0; j < count; j++)
        __builtin_prefetch(names[j] = field_.names[indices[i + j]]);
      for (size_t j = 0; j < count; j++) opened[j] = dataset_.catalog().root().open(names[j]);
    }
    const Descriptor& fd = opened[i % group];
    if (!fd) return false;
    const auto before = can_tear ? stamp_of(fd.get()) : std::nullopt;
    const std::array<iovec, 2> parts{{{header.data(), header.size()}, {out, size_t(bytes_)}}};
    if (::preadv(fd.get(), parts.data(), parts.size(), 0) != total) return false;
    if (header != exemplar_.header) return false;
    if (can_tear && (!before || stamp_of(fd.get()) != before)) return false;
    out += bytes_;
  }
  return true;
}

bool UniformReader::read_stack(std::span<const Row> rows, std::byte* out, bool mapped) const {
  const int64_t file = rows[0].file;
  const auto [layout, held] = dataset_.stacks().get(field_index_, file, false);
  const View& whole = layout->whole();
  if (!layout->is_uniform() || whole.dtype != exemplar_.view.dtype || whole.swapped ||
      !whole.is_contiguous() ||
      !std::ranges::equal(std::span(whole.shape).subspan(1), exemplar_.view.shape)) {
    return false;
  }
  const auto mapping =
      mapped && !held ? dataset_.stacks().mapping(field_index_, file, *layout) : nullptr;
  const Folder& root = dataset_.catalog().root();
  std::optional<File> opened;
  const Source* source = held ? held.get() : mapping.get();
  if (source == nullptr) source = &opened.emplace(root, field_.names[file]);

  const auto offset = [&](size_t i) { return whole.offset + rows[i].row * bytes_; };
  const auto follows = [&](size_t i) {
    return rows[i].row == rows[i - 1].row + 1 && rows[i].slot == rows[i - 1].slot + 1;
  };
  for (size_t first = 0; first < rows.size();) {
    size_t last = first + 1;
    while (last < rows.size() && follows(last)) last++;
    if (mapping && last + 1 < rows.size()) mapping->hint(offset(last + 1), bytes_);
    source->read(offset(first), Bytes(out + rows[first].slot * bytes_, (last - first) * bytes_));
    first = last;
  }
  return (opened ? stamp_of(opened->fd()) : root.stamp(field_.names[file])) == layout->stamp();
}

void UniformReader::prefetch_rows(std::span<const int64_t> indices) const {
  for_each_stack(indices, [this](std::span<const Row> rows) {
    const StackLayout& layout = *field_.stacks[rows[0].file];
    if (layout.is_deflated()) return true;
    const Descriptor fd = dataset_.catalog().root().open(field_.names[rows[0].file]);
    for (const Row& row : rows) prefetch(fd, layout.whole().offset + row.row * bytes_, bytes_);
    return true;
  });
}

}  // namespace sampletrack
