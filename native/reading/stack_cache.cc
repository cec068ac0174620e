#include "reading/stack_cache.h"

#include <algorithm>
#include <utility>

#include "core/pattern.h"
#include "core/spill.h"
#include "core/stored_array.h"

namespace sampletrack {

StackCache::StackCache(const Catalog& catalog, bool may_stream)
    : catalog_(catalog), streams_(catalog.fields().size()) {
  const int64_t limit = inflate_limit();
  int64_t room = limit;
  for (const auto& field : catalog.fields()) entries_.emplace_back(field.stacks.size());
  for (const bool deflated : {true, false}) {
    for (size_t f = 0; f < entries_.size(); f++) {
      const Field& field = catalog.fields()[f];
      for (int64_t i = 0; i < std::ssize(field.stacks); i++) {
        const auto& layout = field.stacks[i];
        if (!layout || layout->is_deflated() != deflated) continue;
        Entry& entry = entries_[f][i];
        entry.open.layout = layout;
        const int64_t bytes = layout->whole().bytes();
        entry.held = bytes <= room && (deflated || !layout->whole().is_contiguous());
        if (entry.held) room -= bytes;
        if (entry.held || !deflated || may_stream) continue;
        throw DataError(field.array_name(i), ": with it, the deflated stacks inflate to ",
                        limit - room + bytes, " bytes, and at most ", limit, " are held in memory ",
                        "(SAMPLETRACK_INFLATE_LIMIT); convert them once with `sampletrack pack`");
      }
    }
  }
  constexpr int64_t kLargestWindow = 256 << 20;
  for (size_t f = 0; may_stream && f < entries_.size(); f++) {
    windows_.emplace_back(std::min(kLargestWindow, limit / std::ssize(entries_)));
  }
}

void StackCache::reload(Entry& entry, size_t field, int64_t file) const {
  const Field& files = catalog_.fields()[field];
  const StackLayout& old = *entry.open.layout;
  const Folder& root = catalog_.root();
  if (root.stamp(files.names[file]) == old.stamp() && old.shapes_are_current(root)) return;
  auto layout = std::make_shared<StackLayout>(root, files.names[file], files.member);
  if (layout->rows() != old.rows()) {
    throw DataError("it had ", old.rows(), " rows when the dataset was opened, and now it has ",
                    layout->rows());
  }
  const bool fits = entry.held && layout->whole().bytes() <= old.whole().bytes();
  if (layout->is_deflated() && !fits && (entry.held || !old.is_deflated())) {
    throw DataError("it was rewritten, and would now take more memory to inflate");
  }
  entry.held = fits;
  entry.open = {std::move(layout), nullptr};
  entry.mapping.reset();
}

std::shared_ptr<const Source> StackCache::open_bytes(size_t field, int64_t file,
                                                     const StackLayout& layout, bool hold) const {
  const Field& files = catalog_.fields()[field];
  const auto opened = std::make_shared<File>(catalog_.root(), files.names[file]);
  auto bytes = open_array(opened, files.member).source;
  opened->require_unchanged(layout.stamp());
  if (!hold && layout.whole().is_contiguous()) return bytes;
  if (!hold) return std::make_shared<SpillingSource>(bytes, files.array_name(file));
  bytes = std::make_shared<MemorySource>(*bytes, layout.whole().offset + layout.whole().bytes());
  opened->require_unchanged(layout.stamp());
  return bytes;
}

void StackCache::load(Entry& entry, size_t field, int64_t file) const {
  const char* name = catalog_.fields()[field].names[file];
  const Stamps now{catalog_.root().stamp(name), catalog_.root().stamp(shapes_name(name).c_str())};
  if (entry.failure && entry.failure->first == now) throw DataError(entry.failure->second);
  try {
    reload(entry, field, file);
    if (entry.held && !entry.open.bytes) {
      entry.open.bytes = open_bytes(field, file, *entry.open.layout, true);
    }
  } catch (const DataError& error) {
    if (entry.held || !entry.open.layout->is_uniform()) entry.failure = {now, error.what()};
    throw;
  }
}

OpenStack StackCache::get(size_t field, int64_t file, bool refresh) {
  Entry& entry = entries_[field][file];
  const std::scoped_lock lock(entry.mutex);
  if (refresh || (entry.held && !entry.open.bytes)) load(entry, field, file);
  const auto& layout = entry.open.layout;
  if (entry.held || !layout->is_deflated()) return entry.open;
  Stream& stream = streams_[field];
  const std::scoped_lock stream_lock(stream.mutex);
  if (stream.open.layout != layout) stream.open = {layout, open_bytes(field, file, *layout, false)};
  return stream.open;
}

std::optional<RowWindow::Row> StackCache::windowed(size_t field, int64_t file,
                                                   const OpenStack& open, int64_t row) {
  const bool held = open.bytes && open.bytes->data() != nullptr;
  if (windows_.empty() || held || open.layout->whole().is_contiguous()) return std::nullopt;
  return windows_[field].find(open.layout, row, [&]() -> std::shared_ptr<const Source> {
    if (open.bytes) return open.bytes;
    return std::make_shared<File>(catalog_.root(), catalog_.fields()[field].names[file]);
  });
}

std::shared_ptr<const MappedFile> StackCache::mapping(size_t field, int64_t file,
                                                      const StackLayout& layout) {
  Entry& entry = entries_[field][file];
  const std::scoped_lock lock(entry.mutex);
  if (entry.open.layout.get() != &layout) return nullptr;
  if (entry.mapping) return *entry.mapping;
  try {
    const File opened(catalog_.root(), catalog_.fields()[field].names[file]);
    require_same(opened.stamp(), layout.stamp());
    return entry.mapping.emplace(std::make_shared<MappedFile>(opened));
  } catch (const DataError&) {
    return entry.mapping.emplace();
  }
}

}  // namespace sampletrack
