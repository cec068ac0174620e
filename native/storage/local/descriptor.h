// Descriptors of local files and folders.
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "storage/store.h"

namespace sampletrack {

[[noreturn]] void throw_system_error(int code);

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  // For one that has been closed by other means.
  void release() { fd_ = -1; }
  explicit operator bool() const { return fd_ >= 0; }

  // Empty unless it is a regular file.
  std::optional<Version> version() const;

  // At least one byte, or it throws.
  int64_t read_some(int64_t offset, Bytes out) const;
  void read(int64_t offset, Bytes out) const;
  void read_ranges(std::span<const Range> ranges) const;
  // Whether one system call has filled them all. There is at least one.
  bool read_at_once(std::span<const Range> ranges) const;

  // All of them, or it throws std::system_error.
  void write(int64_t offset, std::span<const std::byte> bytes) const;

  // Starts reading the range into the page cache.
  void prefetch(int64_t offset, int64_t count) const;
  // Whether that byte is in the page cache. It is empty where the file system cannot say.
  std::optional<bool> is_cached(int64_t offset) const;

 private:
  int fd_ = -1;
};

struct CloseDirectory {
  void operator()(DIR* directory) const { ::closedir(directory); }
};
using Directory = std::unique_ptr<DIR, CloseDirectory>;

// The folder that relative names are resolved in. It is held open, which spares the kernel the
// walk to it. Once many are, the rest go by their absolute paths. Either makes a chdir harmless.
class Folder {
 public:
  explicit Folder(const std::string& path);

  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  // Negative unless it is held open.
  int fd() const { return fd_.get(); }
  // With no link in it. It is the name itself if that leads nowhere.
  std::string real_path(const std::string& name) const;
  // As fstatat(2).
  bool look_at(const char* name, struct stat& status, int flags) const;

  // Invalid on failure, with errno set. It never waits for the other end of a FIFO.
  Descriptor try_open(const char* name, int flags = 0) const;
  Descriptor open(const char* name) const;

  // `folder` is "" or ends with a slash. Null on failure, with errno set.
  Directory open_directory(const std::string& folder) const;

  std::optional<Version> version(const char* name) const;
  bool has(const std::string& name) const;

 private:
  // Calls `use` with what the *at() functions take for the name.
  template <typename Use>
  int at(const char* name, const Use& use) const;

  Descriptor fd_;
  std::string path_;  // absolute, with its slash
};

}  // namespace sampletrack
