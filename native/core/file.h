// Open files, and the stamp that tells whether one has changed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "core/source.h"

namespace sampletrack {

// What O_DIRECT and cuFile require of offsets, lengths and addresses.
constexpr int64_t kBlock = 4096;

constexpr int64_t round_down(int64_t value, int64_t unit) { return value / unit * unit; }
constexpr int64_t round_up(int64_t value, int64_t unit) {
  return round_down(value + unit - 1, unit);
}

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
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Starts reading the range into the page cache, without waiting and without reporting errors.
void prefetch(const Descriptor& fd, int64_t offset, int64_t count);

// Writing, truncating, replacing or deleting a file changes its stamp.
struct Stamp {
  uint64_t inode = 0;
  uint64_t links = 0;
  int64_t size = 0;
  int64_t modified = 0;
  int64_t changed = 0;
  bool operator==(const Stamp&) const = default;
};

// Empty unless `fd` is a regular file.
std::optional<Stamp> stamp_of(int fd);

// Called after reading: it proves that the bytes belong to the header seen under `expected`.
void require_same(const std::optional<Stamp>& now, const Stamp& expected);

// The folder that relative names are resolved in. It is held open, which spares the kernel the
// walk to it and makes a later chdir harmless.
class Folder {
 public:
  explicit Folder(const std::string& path);

  int fd() const { return fd_.get(); }

  // Invalid on failure, with errno set. It never waits for the other end of a FIFO.
  Descriptor open(const char* name, int flags = 0) const;
  std::optional<Stamp> stamp(const char* name) const;
  bool has(const std::string& name) const;

 private:
  Descriptor fd_;
};

// The cause, if `name` is a folder of another known format, such as Zarr's.
std::optional<std::string> foreign_folder(const Folder& root, const std::string& name);

class File : public Source {
 public:
  // With `direct`, reads bypass the page cache and the descriptor suits cuFile.
  File(const Folder& folder, const char* name, bool direct = false);
  // Takes over a regular file that is open for reading.
  explicit File(Descriptor fd);

  int fd() const { return fd_.get(); }
  const Stamp& stamp() const { return stamp_; }
  int64_t size() const override { return stamp_.size; }
  void read(int64_t offset, Bytes out) const override;

  void prefetch(int64_t offset, int64_t count) const { sampletrack::prefetch(fd_, offset, count); }

  void require_unchanged(const Stamp& expected) const { require_same(stamp_of(fd()), expected); }

 private:
  int64_t read_some(int64_t offset, Bytes out) const;

  Descriptor fd_;
  Stamp stamp_;
  bool direct_ = false;
};

// The file system does not take O_DIRECT. This is no fault of a sample, so it is never masked.
class DirectRefused : public std::runtime_error {
 public:
  explicit DirectRefused(const std::string& name)
      : std::runtime_error(printable(name + ": its file system refuses direct reads (O_DIRECT)")) {}
};

}  // namespace sampletrack
