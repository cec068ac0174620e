#include "core/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/foreign.h"

namespace sampletrack {
namespace {

std::optional<Stamp> to_stamp(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec);
  };
  return Stamp{status.st_ino, status.st_nlink, status.st_size, nanoseconds(status.st_mtim),
               nanoseconds(status.st_ctim)};
}

[[noreturn]] void throw_open_error(const Folder& folder, const char* name, int code) {
  if (code == EMFILE || code == ENFILE || code == ENOMEM) {
    throw std::runtime_error(printable(concat(name, ": cannot open it: ", errno_text(code))));
  }
  if (code == ENOENT && folder.has(name)) throw DataError("it is a link to a file that is missing");
  throw DataError("cannot open it: ", errno_text(code));
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

std::optional<Stamp> stamp_of(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 ? to_stamp(status) : std::nullopt;
}

Folder::Folder(const std::string& path)
    : fd_(::open(path.empty() ? "." : path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (!fd_) throw DataError(path, ": cannot open the folder: ", errno_text(errno));
}

Descriptor Folder::open(const char* name, int flags) const {
  flags |= O_RDONLY | O_CLOEXEC;
  int fd = ::openat(fd_.get(), name, flags | O_NONBLOCK);
  // EWOULDBLOCK means that a file server holds a lease, which a blocking open waits out.
  while (fd < 0 && (errno == EWOULDBLOCK || errno == EINTR)) fd = ::openat(fd_.get(), name, flags);
  return Descriptor(fd);
}

std::optional<Stamp> Folder::stamp(const char* name) const {
  struct stat status{};
  return ::fstatat(fd_.get(), name, &status, 0) == 0 ? to_stamp(status) : std::nullopt;
}

bool Folder::has(const std::string& name) const {
  struct stat status{};
  return ::fstatat(fd_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
}

std::optional<std::string> foreign_folder(const Folder& root, const std::string& name) {
  for (const char* marker : {".zarray", ".zgroup", "zarr.json"}) {
    if (root.has(concat(name, "/", marker))) return foreign_container(marker);
  }
  return std::nullopt;
}

File::File(const Folder& folder, const char* name, bool direct)
    : fd_(folder.open(name)), direct_(direct) {
  if (!fd_) throw_open_error(folder, name, errno);
  const auto stamp = stamp_of(fd());
  if (!stamp) throw DataError(foreign_folder(folder, name).value_or("it is not a regular file"));
  stamp_ = *stamp;
  // This also clears O_NONBLOCK, which cuFile refuses.
  if (direct && ::fcntl(fd(), F_SETFL, O_DIRECT) != 0) throw DirectRefused(name);
}

File::File(Descriptor fd) : fd_(std::move(fd)), stamp_(stamp_of(fd_.get()).value_or(Stamp())) {}

int64_t File::read_some(int64_t offset, Bytes out) const {
  for (;;) {
    const ssize_t count = ::pread(fd(), out.data(), out.size(), offset);
    if (count >= 0) return count;
    if (errno != EINTR) throw DataError("cannot read it: ", errno_text(errno));
  }
}

void File::read(int64_t offset, Bytes out) const {
  struct alignas(kBlock) Bounce : std::array<std::byte, 1 << 20> {};
  thread_local std::unique_ptr<Bounce> bounce;
  require(offset, std::ssize(out));
  while (!out.empty()) {
    int64_t count = 0;
    if (direct_) {
      if (!bounce) bounce = std::make_unique<Bounce>();
      const int64_t skip = offset % kBlock;
      const int64_t span = std::min(round_up(skip + std::ssize(out), kBlock), std::ssize(*bounce));
      count =
          std::min(read_some(offset - skip, Bytes(bounce->data(), span)) - skip, std::ssize(out));
      if (count > 0) std::memcpy(out.data(), bounce->data() + skip, count);
    } else {
      count = read_some(offset, out);
    }
    if (count <= 0) throw DataError("it shrank while it was being read");
    offset += count;
    out = out.subspan(count);
  }
}

void prefetch(const Descriptor& fd, int64_t offset, int64_t count) {
  if (fd && count > 0) ::posix_fadvise(fd.get(), offset, count, POSIX_FADV_WILLNEED);
}

void require_same(const std::optional<Stamp>& now, const Stamp& expected) {
  if (now != expected) throw DataError("it changed while it was being read");
}

}  // namespace sampletrack
