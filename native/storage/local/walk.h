// Finds the files under a local folder.
#pragma once

#include <string>

#include "storage/local/descriptor.h"

namespace sampletrack {

// As Store::list, with `root_path` naming the root in errors. Links are followed, and a file whose
// folder is reachable twice is listed once, under the first name that is wanted. Names without
// links come first.
Names walk(const Folder& root, const std::string& root_path, const NameFilter& wanted,
           const ListOptions& options);

}  // namespace sampletrack
