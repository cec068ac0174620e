// Finds the files under a folder.
#pragma once

#include <functional>
#include <string>

#include "core/file.h"
#include "core/names.h"

namespace sampletrack {

using NameFilter = std::function<bool(const std::string& relative_path)>;

// Sorted paths relative to `root`, which `root_path` names in errors. Hidden files and folders are
// skipped. Links are followed, and a folder that is reachable twice is listed once, under its own
// name if it has one inside `root`.
Names discover(const Folder& root, const std::string& root_path, const NameFilter& wanted);

}  // namespace sampletrack
