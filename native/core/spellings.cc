#include "core/spellings.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <memory>
#include <set>

#include "core/unicode.h"

namespace sampletrack {

std::vector<std::string> Spellings::of(const std::string& name) {
  if (is_ascii(name) || root_.has(name)) return {name};
  const std::vector<std::string> found = all_of(name);
  return found.empty() ? std::vector{name} : found;
}

std::vector<std::string> Spellings::all_of(const std::string& name) {
  std::vector<std::string> found;
  search("", name, found);
  return found;
}

// Each component has a form of its own.
void Spellings::search(const std::string& folder, std::string_view rest,
                       std::vector<std::string>& found) {
  const size_t slash = rest.find('/');
  const std::string_view component = rest.substr(0, slash);
  std::set<std::string> forms{std::string(component)};
  if (!is_ascii(component)) {
    const auto [first, last] = entries(folder).equal_range(decomposed(component));
    for (auto entry = first; entry != last; ++entry) forms.insert(entry->second);
  }
  for (const std::string& form : forms) {
    const std::string path = folder + form;
    if (!path.empty() && !root_.has(path)) continue;
    if (slash == std::string_view::npos) {
      found.push_back(path);
    } else {
      search(path + "/", rest.substr(slash + 1), found);
    }
  }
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
