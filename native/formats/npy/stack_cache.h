// The current layout of each of a field's stacks, and the bytes of those that cannot be read a row
// at a time.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "formats/field_source.h"
#include "formats/npy/row_group.h"

namespace sampletrack {

using StackLayouts = std::vector<std::shared_ptr<const StackLayout>>;

struct OpenStack {
  std::shared_ptr<const StackLayout> layout;
  std::shared_ptr<const Source> bytes;  // null when rows come straight from the file
};

class StackCache {
 public:
  StackCache(const FieldSource& field, const StackLayouts& listed, int64_t group_bytes);

  // Deflated stacks are held in memory up to `limit` in all, and Fortran-order ones in what is left
  // of it. Past the limit, deflated stacks are an error unless their field may stream.
  static void share_memory(std::span<StackCache* const> caches, int64_t limit);

  // As it was last seen. This reads nothing.
  std::shared_ptr<const StackLayout> layout(int64_t file);

  // With `refresh`, a stack whose file has changed is read anew.
  OpenStack get(int64_t file, bool refresh);

  // If the field may stream, a row of a Fortran-order stack that is not held may have been read
  // along with others.
  std::optional<RowGroup::Row> with_neighbours(int64_t file, const OpenStack& open, int64_t row);

 private:
  // Of a stack's file and of its table of shapes.
  using Versions = std::pair<std::optional<Version>, std::optional<Version>>;

  struct Entry {
    std::mutex mutex;
    OpenStack open;
    bool held = false;
    // Why it could not be loaded. Each of its rows would otherwise inflate it again to find out.
    std::optional<std::pair<Versions, std::string>> failure;
  };

  void load(Entry& entry, int64_t file) const;
  void reload(Entry& entry, int64_t file) const;
  std::shared_ptr<const Source> open_bytes(int64_t file, const StackLayout& layout,
                                           bool hold) const;

  const FieldSource& field_;
  std::deque<Entry> entries_;
  std::mutex stream_mutex_;
  OpenStack stream_;  // only one, which bounds the open descriptors
  RowGroup group_;
};

}  // namespace sampletrack
