// The text files that say where a container's records are, so that it need not be read through.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/format.h"

namespace sampletrack {

constexpr const char* kWithoutIndex = "; pass index_paths=[] to do without the index";

struct IndexFile {
  std::string name;
  std::string text;
  // One that the user names decides which records there are. One that is found only saves time.
  bool named = false;

  // The one at `position` in `index_paths`, or with no `index_paths` the one beside the container.
  static std::optional<IndexFile> of(const Store& store, const char* container,
                                     const FormatOptions& options, int64_t position);

  // Whether `use` returned. If it throws DataError, that is an error for a named index, and for
  // another a warning that the container will be read through.
  bool try_to(const char* container, const std::function<void()>& use) const;

  // Says that the container goes on past the last record that the index lists.
  void note_unlisted(const char* container, int64_t offset) const;
};

// The first, the last and a few between, of `count` records. A stale index shows in these.
std::vector<size_t> spot_checks(size_t count);

}  // namespace sampletrack
