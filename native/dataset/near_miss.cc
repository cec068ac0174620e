#include "dataset/near_miss.h"

#include <algorithm>

#include "formats/npy/stored_array.h"
#include "formats/other_kind.h"

namespace sampletrack {
namespace {

// With a list of files the root may be a whole file system, and a hint is not worth a walk of that.
Names some_files(const Store& store) {
  constexpr ListOptions kGlance{.warns = false, .most_entries = 5000};
  try {
    return store.list([](const std::string&) { return true; }, kGlance);
  } catch (const DataError&) {
    return {};  // With a list of files, the folder need not be one that can be listed.
  }
}

// Files that no name points at are a likely cause only where there is no NumPy file at all.
std::string hint_among(const Store& store, const Names& names) {
  constexpr int64_t kMostTried = 20;
  if (const auto cause = foreign_folder(store, ".")) return "; " + *cause;
  for (int64_t i = 0; i < names.size(); i++) {
    if (has_array_extension(names[i])) return "";
  }
  for (int64_t i = 0; i < std::min(names.size(), kMostTried); i++) {
    const std::string name = names[i];
    for (const std::string& path : {name.substr(0, name.find('/')), name}) {
      if (const auto cause = other_kind(store, path, false))
        return concat("; ", path, ": ", *cause);
    }
  }
  return "";
}

}  // namespace

std::string hint_for_folder(const Store& store) { return hint_among(store, some_files(store)); }

std::string hint_for_pattern(const Store& store, const FieldSpec& pattern) {
  const Names names = some_files(store);
  const FieldSpec bare(without_member(pattern.path));
  for (int64_t i = 0; bare.is_pattern() && i < names.size(); i++) {
    // The pattern may mean one of the file's folders, as "*.zarr" does.
    const std::string name = concat(names[i], "/");
    for (size_t end = 0; (end = name.find('/', end + 1)) != std::string::npos;) {
      const std::string path = name.substr(0, end);
      if (!bare.key(path)) continue;
      const auto cause = other_kind(store, path, bare.path != pattern.path);
      return cause ? concat("; ", path, ": ", *cause) : "";
    }
  }
  return "";
}

}  // namespace sampletrack
