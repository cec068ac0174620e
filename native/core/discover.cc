#include "core/discover.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <memory>
#include <set>
#include <utility>

namespace sampletrack {
namespace {

class Walk {
 public:
  Walk(const Folder& root, const std::string& root_path, const NameFilter& wanted)
      : root_(root), root_path_(root_path), wanted_(wanted) {}

  Names run() {
    // A link to a folder above the root is a loop too.
    std::string above = "../";
    while (first_visit(above)) above += "../";
    struct stat status{};
    if (::fstat(root_.fd(), &status) == 0) visited_.erase({status.st_dev, status.st_ino});

    folders_.emplace("");
    while (!folders_.empty() || !links_.empty()) {
      auto& queue = folders_.empty() ? links_ : folders_;
      list(queue.extract(queue.begin()).value());
    }
    found_.sort();
    return std::move(found_);
  }

 private:
  bool first_visit(const std::string& folder) {
    struct stat status{};
    return ::fstatat(root_.fd(), folder.c_str(), &status, 0) == 0 &&
           visited_.emplace(status.st_dev, status.st_ino).second;
  }

  [[noreturn]] void fail(const std::string& folder) const {
    throw DataError(root_path_, "/", folder, ": cannot list the folder: ", errno_text(errno));
  }

  void list(const std::string& folder) {
    const std::string name = folder + ".";
    const int fd = ::openat(root_.fd(), name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == EACCES && folder == "lost+found/") return;
    if (fd < 0) fail(folder);
    const auto close = [](DIR* dir) { ::closedir(dir); };
    const std::unique_ptr<DIR, decltype(close)> dir(::fdopendir(fd));
    if (!dir) {
      const Descriptor unused(fd);
      fail(folder);
    }
    if (!first_visit(name)) return;
    std::string path;
    for (errno = 0; const dirent* entry = ::readdir(dir.get()); errno = 0) {
      if (entry->d_name[0] == '.') continue;
      path.assign(folder).append(entry->d_name);
      visit(path, entry->d_type);
    }
    if (errno != 0) fail(folder);
  }

  void visit(const std::string& path, unsigned char type) {
    struct stat status{};
    if (type == DT_UNKNOWN &&
        ::fstatat(root_.fd(), path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
      type = IFTODT(status.st_mode);
    }
    const bool broken = type == DT_LNK && ::fstatat(root_.fd(), path.c_str(), &status, 0) != 0;
    if (type == DT_DIR) {
      folders_.insert(path + "/");
    } else if (type == DT_LNK && !broken && S_ISDIR(status.st_mode)) {
      links_.insert(path + "/");
    } else if (wanted_(path)) {
      found_.add(path);  // Even a broken link: reading it reports the cause.
    } else if (broken) {
      warn(concat(root_path_, "/", path, " is a broken link; if it stood for a folder, the ",
                  "samples in it are missing"));
    }
  }

  const Folder& root_;
  const std::string& root_path_;
  const NameFilter& wanted_;
  std::set<std::string> folders_;
  std::set<std::string> links_;
  std::set<std::pair<dev_t, ino_t>> visited_;
  Names found_;
};

}  // namespace

Names discover(const Folder& root, const std::string& root_path, const NameFilter& wanted) {
  return Walk(root, root_path, wanted).run();
}

}  // namespace sampletrack
