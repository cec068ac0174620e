// Finds the files under a folder.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/file.h"
#include "core/names.h"

namespace sampletrack {

using NameFilter = std::function<bool(const std::string& relative_path)>;

struct WalkOptions {
  bool warns = true;                 // of broken links, which only a first walk should
  int64_t most_entries = INT64_MAX;  // files and folders, after which the walk ends early
};

// Sorted paths relative to `root`, which `root_path` names in errors. Hidden files and folders are
// skipped. Links are followed, and a file whose folder is reachable twice is listed once, under the
// first name that is wanted. Names without links come first.
Names discover(const Folder& root, const std::string& root_path, const NameFilter& wanted,
               const WalkOptions& options = {});

}  // namespace sampletrack
