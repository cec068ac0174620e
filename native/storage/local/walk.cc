#include "storage/local/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/interrupt.h"

namespace sampletrack {
namespace {

class Walk {
 public:
  Walk(const Folder& root, const std::string& root_path, const NameFilter& wanted,
       const ListOptions& options)
      : root_(root),
        root_path_(root_path),
        wanted_(wanted),
        warns_(options.warns),
        entries_left_(options.most_entries) {}

  Names run() {
    // A link to a folder above the root is a loop too.
    std::set<Identity> above{identify(".")};
    for (std::string up = "../"; above.insert(identify(up)).second; up += "../") {
      names_[identify(up)] = {""};
    }

    folders_.emplace("");
    while (entries_left_ > 0 && (!folders_.empty() || !links_.empty())) {
      allow_interrupt();
      auto& queue = folders_.empty() ? links_ : folders_;
      list(queue.extract(queue.begin()).value());
    }
    found_.sort();
    return std::move(found_);
  }

 private:
  using Identity = std::pair<dev_t, ino_t>;

  // Bounds the walk through folders that all link to each other.
  static constexpr size_t kMostNames = 64;

  Identity identify(const std::string& folder) const {
    struct stat status{};
    ::fstatat(root_.fd(), folder.c_str(), &status, 0);
    return {status.st_dev, status.st_ino};
  }

  [[noreturn]] void fail(const std::string& folder) const {
    throw DataError(root_path_, "/", folder, ": cannot list the folder: ", errno_text(errno));
  }

  void list(const std::string& folder) {
    const Directory dir = root_.open_directory(folder);
    if (!dir && errno == EACCES && folder == "lost+found/") return;
    if (!dir) fail(folder);
    auto& earlier = names_[identify(folder + ".")];
    const auto encloses = [&folder](const std::string& other) { return folder.starts_with(other); };
    if (earlier.size() == kMostNames || std::ranges::any_of(earlier, encloses)) return;
    std::string path;
    for (errno = 0; const dirent* entry = ::readdir(dir.get()); errno = 0) {
      if (entry->d_name[0] == '.') continue;
      if (entries_left_-- == 0) return;
      path.assign(folder).append(entry->d_name);
      visit(path, *entry, earlier);
    }
    if (errno != 0) fail(folder);
    earlier.push_back(folder);
  }

  void visit(const std::string& path, const dirent& entry,
             const std::vector<std::string>& earlier) {
    struct stat status{};
    unsigned char type = entry.d_type;
    if (type == DT_UNKNOWN &&
        ::fstatat(root_.fd(), path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
      type = IFTODT(status.st_mode);
    }
    const bool broken = type == DT_LNK && ::fstatat(root_.fd(), path.c_str(), &status, 0) != 0;
    const auto took_it = [&](const std::string& folder) { return wanted_(folder + entry.d_name); };
    if (type == DT_DIR) {
      folders_.insert(path + "/");
    } else if (type == DT_LNK && !broken && S_ISDIR(status.st_mode)) {
      links_.insert(path + "/");
    } else if (wanted_(path)) {
      // Even a broken link: reading it reports the cause.
      if (std::ranges::none_of(earlier, took_it)) found_.add(path);
    } else if (warns_ && broken && earlier.empty()) {
      warn(concat(root_path_, "/", path, " is a broken link; if it stood for a folder, the ",
                  "samples in it are missing"));
    }
  }

  const Folder& root_;
  const std::string& root_path_;
  const NameFilter& wanted_;
  bool warns_;
  int64_t entries_left_;
  std::set<std::string> folders_;
  std::set<std::string> links_;
  std::map<Identity, std::vector<std::string>> names_;  // under which each folder was listed
  Names found_;
};

}  // namespace

Names walk(const Folder& root, const std::string& root_path, const NameFilter& wanted,
           const ListOptions& options) {
  return Walk(root, root_path, wanted, options).run();
}

}  // namespace sampletrack
