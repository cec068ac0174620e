#include "core/spellings.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "core/unicode.h"

namespace sampletrack {

std::vector<std::string> Spellings::of(const std::string& name) {
  // Listing a folder, which may be huge, pays only once many names are sought in it.
  constexpr int64_t kFewNames = 16;
  if (is_ascii(name)) return {name};
  size_t last = name.size() - 1;
  while (is_ascii({&name[last], 1})) last--;
  const std::string folder = name.substr(0, name.rfind('/', last) + 1);
  if (asked_[folder]++ < kFewNames && root_.has(name)) return {name};
  std::vector<std::string> found = candidates(name);
  if (found.size() == 1) return found;
  found = all_of(name);
  return found.empty() || std::ranges::count(found, name) > 0 ? std::vector{name} : found;
}

std::vector<std::string> Spellings::all_of(const std::string& name) {
  std::vector<std::string> found = candidates(name);
  std::erase_if(found, [this](const std::string& path) { return !root_.has(path); });
  std::ranges::sort(found);
  return found;
}

// Each component has a form of its own. One that no listing has stays as it is.
std::vector<std::string> Spellings::candidates(std::string_view name) {
  std::vector<std::string> paths{""};
  while (!name.empty()) {
    const std::string component(name.substr(0, name.find('/')));
    const std::string slash = component.size() < name.size() ? "/" : "";
    name.remove_prefix(component.size() + slash.size());
    for (const std::string& folder : std::exchange(paths, {})) {
      const size_t before = paths.size();
      if (!is_ascii(component)) {
        const auto [first, last] = entries(folder).equal_range(decomposed(component));
        for (auto entry = first; entry != last; ++entry) {
          paths.emplace_back(folder).append(entry->second).append(slash);
        }
      }
      if (paths.size() == before) paths.emplace_back(folder).append(component).append(slash);
    }
  }
  return paths;
}

// A folder that cannot be listed offers no other forms, and opening the file then says why it
// fails.
const Spellings::Entries& Spellings::entries(const std::string& folder) {
  const auto [place, added] = folders_.try_emplace(folder);
  Entries& listed = place->second;
  if (!added) return listed;
  const int fd = ::openat(root_.fd(), (folder + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const auto close = [](DIR* dir) { ::closedir(dir); };
  const std::unique_ptr<DIR, decltype(close)> dir(fd < 0 ? nullptr : ::fdopendir(fd));
  const Descriptor unused(dir ? -1 : fd);
  while (const dirent* entry = dir ? ::readdir(dir.get()) : nullptr) {
    if (!is_ascii(entry->d_name)) listed.emplace(decomposed(entry->d_name), entry->d_name);
  }
  return listed;
}

std::string spelled_out(std::string_view name) {
  std::string out;
  for (const char c : name) out += printable({&c, 1});
  return out;
}

}  // namespace sampletrack
