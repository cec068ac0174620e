#include "core/near_miss.h"

#include <algorithm>

#include "core/discover.h"
#include "core/foreign.h"
#include "core/zip.h"

namespace sampletrack {
namespace {

// "a.h5:group/x" gives "a.h5". A name with no member stays as it is.
std::string without_member(const std::string& name) {
  for (size_t at = 0; (at = name.find(':', at + 1)) != std::string::npos;) {
    const size_t mark = name.find_last_of("./", at);
    if (mark != std::string::npos && name[mark] == '.') return name.substr(0, at);
  }
  return name;
}

std::optional<std::string> other_kind(const Folder& root, const std::string& name,
                                      bool member_wanted) {
  if (!root.stamp(name.c_str())) return foreign_folder(root, name);
  try {
    const File file(root, name.c_str());
    const std::string start = file.read_string(0, std::min(file.size(), kTellingBytes));
    if (start.starts_with("\x93NUMPY")) {
      if (member_wanted) return "it is a plain array, with no members";
    } else if (is_zip(file)) {
      if (auto known = foreign_archive(file)) return known;
      if (member_wanted) return "a member can be named only after .npz, so rename the archive";
    } else if (member_wanted || is_binary(start) || foreign_format(start)) {
      return why_not_npy(start);
    }
    return std::nullopt;
  } catch (const DataError&) {
    return std::nullopt;  // The error that wanted a hint matters more than this one.
  }
}

// With a list of files the root may be a whole file system, and a hint is not worth a walk of that.
Names some_files(const Folder& root, const std::string& root_path) {
  constexpr WalkOptions kGlance{.warns = false, .most_entries = 5000};
  try {
    return discover(root, root_path, [](const std::string&) { return true; }, kGlance);
  } catch (const DataError&) {
    return {};  // With a list of files, the folder need not be one that can be listed.
  }
}

// Files that no name points at are a likely cause only where there is no NumPy file at all.
std::string hint_among(const Folder& root, const Names& names) {
  constexpr int64_t kMostTried = 20;
  if (const auto cause = foreign_folder(root, ".")) return "; " + *cause;
  for (int64_t i = 0; i < names.size(); i++) {
    if (has_array_extension(names[i])) return "";
  }
  for (int64_t i = 0; i < std::min(names.size(), kMostTried); i++) {
    const std::string name = names[i];
    for (const std::string& path : {name.substr(0, name.find('/')), name}) {
      if (const auto cause = other_kind(root, path, false)) return concat("; ", path, ": ", *cause);
    }
  }
  return "";
}

}  // namespace

std::optional<std::string> other_kind_at(const Folder& root, const std::string& name) {
  if (root.has(name)) return other_kind(root, name, false);
  return other_kind(root, without_member(name), true);
}

std::string hint_for_folder(const Folder& root, const std::string& root_path) {
  return hint_among(root, some_files(root, root_path));
}

std::string hint_for_pattern(const Folder& root, const std::string& root_path,
                             const FieldSpec& pattern) {
  const Names names = some_files(root, root_path);
  const FieldSpec bare(without_member(pattern.path));
  for (int64_t i = 0; bare.is_pattern() && i < names.size(); i++) {
    // The pattern may mean one of the file's folders, as "*.zarr" does.
    const std::string name = concat(names[i], "/");
    for (size_t end = 0; (end = name.find('/', end + 1)) != std::string::npos;) {
      const std::string path = name.substr(0, end);
      if (!bare.key(path)) continue;
      const auto cause = other_kind(root, path, bare.path != pattern.path);
      return cause ? concat("; ", path, ": ", *cause) : "";
    }
  }
  return "";
}

}  // namespace sampletrack
