// The current layout of each stack, and the bytes of those that cannot be read a row at a time.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/catalog.h"
#include "reading/mapped_file.h"
#include "reading/row_window.h"

namespace sampletrack {

struct OpenStack {
  std::shared_ptr<const StackLayout> layout;
  std::shared_ptr<const Source> bytes;  // null when rows come straight from the file
};

class StackCache {
 public:
  // Deflated stacks are held in memory up to the inflate limit, and Fortran-order ones in what is
  // left of it. Past the limit, deflated stacks are an error unless `may_stream`.
  StackCache(const Catalog& catalog, bool may_stream);

  // With `refresh`, a stack whose file has changed is read anew.
  OpenStack get(size_t field, int64_t file, bool refresh);

  // Where `may_stream`, a row of a Fortran-order stack that is not held may be found in a window.
  std::optional<RowWindow::Row> windowed(size_t field, int64_t file, const OpenStack& open,
                                         int64_t row);

  // The file that `layout` describes, mapped; null if that is no longer current or cannot be done.
  std::shared_ptr<const MappedFile> mapping(size_t field, int64_t file, const StackLayout& layout);

 private:
  // Of a stack's file and of its table of shapes.
  using Stamps = std::pair<std::optional<Stamp>, std::optional<Stamp>>;

  struct Entry {
    std::mutex mutex;
    OpenStack open;
    bool held = false;
    // Why it could not be loaded. Each of its rows would otherwise inflate it again to find out.
    std::optional<std::pair<Stamps, std::string>> failure;
    std::optional<std::shared_ptr<const MappedFile>> mapping;  // empty until it has been tried
  };
  struct Stream {
    std::mutex mutex;
    OpenStack open;
  };

  void load(Entry& entry, size_t field, int64_t file) const;
  void reload(Entry& entry, size_t field, int64_t file) const;
  std::shared_ptr<const Source> open_bytes(size_t field, int64_t file, const StackLayout& layout,
                                           bool hold) const;

  const Catalog& catalog_;
  std::deque<std::deque<Entry>> entries_;
  std::deque<Stream> streams_;     // one a field, which bounds the open descriptors
  std::deque<RowWindow> windows_;  // one a field, or none
};

}  // namespace sampletrack
