#include "dataset/spellings.h"

#include <algorithm>
#include <utility>

#include "base/unicode.h"

namespace sampletrack {

std::vector<std::string> Spellings::of(const std::string& name) {
  // Listing a folder, which may be huge, pays only once many names are sought in it.
  constexpr int64_t kFewNames = 16;
  if (is_ascii(name)) return {name};
  size_t last = name.size() - 1;
  while (is_ascii({&name[last], 1})) last--;
  const std::string folder = name.substr(0, name.rfind('/', last) + 1);
  if (asked_[folder]++ < kFewNames && store_.has(name)) return {name};
  std::vector<std::string> found = candidates(name);
  if (found.size() == 1) return found;
  found = all_of(name);
  return found.empty() || std::ranges::count(found, name) > 0 ? std::vector{name} : found;
}

std::vector<std::string> Spellings::all_of(const std::string& name) {
  std::vector<std::string> found = candidates(name);
  std::erase_if(found, [this](const std::string& path) { return !store_.has(path); });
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
  try {
    for (auto& [name, kind] : store_.entries(folder)) {
      if (!is_ascii(name)) listed.emplace(decomposed(name), name);
    }
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): as said above.
  }
  return listed;
}

std::string spelled_out(std::string_view name) {
  std::string out;
  for (const char c : name) out += printable({&c, 1});
  return out;
}

}  // namespace sampletrack
