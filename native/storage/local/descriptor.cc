#include "storage/local/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <system_error>
#include <thread>

#include "base/hash.h"
#include "base/interrupt.h"
#include "storage/held_files.h"

namespace sampletrack {
namespace {

uint64_t nanoseconds_of(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec;
}

// In nanoseconds. It is negative for a time that is yet to come.
int64_t age_of(uint64_t time) {
  timespec clock{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &clock);
  return static_cast<int64_t>(nanoseconds_of(clock) - time);
}

// Writes through a mapping leave the times alone until the page has been written back, which the
// kernel does within 35 seconds. A file system with no block device may never do so, as tmpfs, or
// may answer from what it last heard, as NFS.
bool is_at_rest(const struct stat& status, int64_t age) {
  constexpr int64_t kMinute = 60'000'000'000;
  return age > kMinute && major(status.st_dev) != 0;
}

uint64_t hash_of_words(std::initializer_list<uint64_t> words) {
  Hash hash;
  for (const uint64_t word : words) hash.add(word);
  return hash.value();
}

// The tag is a hash, because a string as short as that needs no allocation. Stored caches are
// keyed by it.
std::optional<Version> to_version(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  const uint64_t written = nanoseconds_of(status.st_mtim);
  const uint64_t changed = nanoseconds_of(status.st_ctim);
  const uint64_t tag = hash_of_words({status.st_ino, status.st_nlink, written, changed});
  constexpr int64_t kMoment = 250'000'000;
  const int64_t age = age_of(changed);
  return Version{.size = status.st_size,
                 .tag = {reinterpret_cast<const char*>(&tag), sizeof(tag)},
                 .last_write = hash_of_words({status.st_ino, written}),
                 .is_unsettled = changed != written && -kMoment < age && age < kMoment,
                 .is_at_rest = is_at_rest(status, age)};
}

std::string name_of(std::string_view name) { return std::string(name); }

std::string name_of(int fd) {
  std::error_code unused;
  return std::filesystem::read_symlink(concat("/proc/thread-self/fd/", fd), unused);
}

// What a network file system says when its server is out of reach, or no longer knows the user.
bool is_outage(int code) {
  constexpr std::array kCodes{ETIMEDOUT,   ENOTCONN,  EHOSTDOWN,    EHOSTUNREACH, ENETDOWN,
                              ENETUNREACH, ENETRESET, ECONNREFUSED, ECONNRESET,   ECONNABORTED,
                              ESHUTDOWN,   ENOLINK,   ECOMM,        EKEYEXPIRED};
  return std::ranges::find(kCodes, code) != kCodes.end();
}

// The result of a system call, which is made again for a few seconds during an outage. `file` is
// a name or a descriptor, for the message.
template <typename Name, typename Call>
auto despite_outage(const Name& file, const Call& call) {
  using namespace std::chrono_literals;
  for (auto pause = 50ms;; pause *= 2) {
    const auto result = call();
    const int code = result < 0 ? errno : 0;
    if (code == 0 || !is_outage(code)) return result;
    if (pause > 2s) throw StoreError(name_of(file), ": its file system fails: ", errno_text(code));
    std::this_thread::sleep_for(pause);
    allow_interrupt();
  }
}

std::atomic<int64_t> held_folders = 0;

constexpr size_t kMostParts = 16;

// The first ranges that adjoin in the file, and so take one system call.
std::span<const Range> adjoining(std::span<const Range> ranges) {
  size_t count = 1;
  while (count < std::min(ranges.size(), kMostParts) &&
         ranges[count].offset == ranges[count - 1].offset + ranges[count - 1].count) {
    count++;
  }
  return ranges.first(count);
}

}  // namespace

void throw_system_error(int code) { throw std::system_error(code, std::generic_category()); }

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

std::optional<Version> Descriptor::version() const {
  struct stat status{};
  const int result = despite_outage(fd_, [&] { return ::fstat(fd_, &status); });
  return result == 0 ? to_version(status) : std::nullopt;
}

int64_t Descriptor::read_some(int64_t offset, Bytes out) const {
  for (;;) {
    const ssize_t count =
        despite_outage(fd_, [&] { return ::pread(fd_, out.data(), out.size(), offset); });
    if (count > 0) return count;
    if (count == 0) throw FileShrank();
    if (errno != EINTR) throw DataError("cannot read it: ", errno_text(errno));
  }
}

void Descriptor::read(int64_t offset, Bytes out) const {
  for (int64_t done = 0; done < std::ssize(out);) {
    done += read_some(offset + done, out.subspan(done));
  }
}

bool Descriptor::read_at_once(std::span<const Range> ranges) const {
  if (adjoining(ranges).size() != ranges.size()) return false;
  std::array<iovec, kMostParts> parts;
  for (size_t i = 0; i < ranges.size(); i++) {
    parts[i] = {ranges[i].out, static_cast<size_t>(ranges[i].count)};
  }
  const int64_t start = ranges[0].offset;
  return ::preadv(fd_, parts.data(), static_cast<int>(ranges.size()), start) ==
         ranges.back().end() - start;
}

void Descriptor::read_ranges(std::span<const Range> ranges) const {
  while (!ranges.empty()) {
    const std::span<const Range> run = adjoining(ranges);
    ranges = ranges.subspan(run.size());
    if (run.size() > 1 && read_at_once(run)) continue;
    for (const Range& range : run) read(range.offset, Bytes(range.out, range.count));
  }
}

void Descriptor::write(int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(fd_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno != EINTR) throw_system_error(errno);
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
    offset += std::max<ssize_t>(count, 0);
  }
}

void Descriptor::prefetch(int64_t offset, int64_t count) const {
  if (fd_ >= 0 && count > 0) ::posix_fadvise(fd_, offset, count, POSIX_FADV_WILLNEED);
}

std::optional<bool> Descriptor::is_cached(int64_t offset) const {
  char byte = 0;
  const iovec part{&byte, 1};
  const ssize_t count = ::preadv2(fd_, &part, 1, offset, RWF_NOWAIT);
  return count >= 0 || errno == EAGAIN ? std::optional(count == 1) : std::nullopt;
}

Folder::Folder(const std::string& path)
    : fd_(::open(path.empty() ? "." : path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (!fd_) throw DataError(path, ": cannot open the folder: ", errno_text(errno));
  std::error_code error;
  path_ = std::filesystem::canonical(path.empty() ? "." : path, error) / "";
  if (++held_folders <= descriptor_limit() / 8 || error) return;
  held_folders--;
  fd_ = Descriptor();
}

Folder::~Folder() { held_folders -= int64_t{fd_.get() >= 0}; }

template <typename Use>
int Folder::at(const char* name, const Use& use) const {
  return despite_outage(name, [&] {
    if (fd_ || *name == '/') return use(fd_.get(), name);
    return use(AT_FDCWD, (path_ + name).c_str());
  });
}

std::string Folder::real_path(const std::string& name) const {
  // That is one walk of the path, where resolving each of its parts is one for each.
  const Descriptor place = try_open(name.c_str(), O_PATH);
  std::error_code error;
  auto path = std::filesystem::read_symlink(concat("/proc/thread-self/fd/", place.get()), error);
  if (error) path = std::filesystem::canonical(path_ + name, error);
  return error ? name : path.string();
}

bool Folder::look_at(const char* name, struct stat& status, int flags) const {
  const auto ask = [&](int from, const char* path) {
    return ::fstatat(from, path, &status, flags);
  };
  return at(name, ask) == 0;
}

Descriptor Folder::try_open(const char* name, int flags) const {
  flags |= O_RDONLY | O_CLOEXEC;
  return Descriptor(at(name, [flags](int from, const char* path) {
    int fd = ::openat(from, path, flags | O_NONBLOCK);
    // EWOULDBLOCK means that a file server holds a lease, which a blocking open waits out.
    while (fd < 0 && (errno == EWOULDBLOCK || errno == EINTR)) fd = ::openat(from, path, flags);
    return fd;
  }));
}

Descriptor Folder::open(const char* name) const {
  Descriptor fd = try_open(name);
  if (fd) return fd;
  const int code = errno;
  if (code == EMFILE || code == ENFILE || code == ENOMEM || code == EBADF) {
    throw StoreError(name, ": cannot open it: ", errno_text(code));
  }
  if (code == ENOENT && has(name)) throw DataError("it is a link to a file that is missing");
  throw DataError("cannot open it: ", errno_text(code));
}

Directory Folder::open_directory(const std::string& folder) const {
  Descriptor fd = try_open((folder + ".").c_str(), O_DIRECTORY);
  Directory directory(fd ? ::fdopendir(fd.get()) : nullptr);
  if (directory) fd.release();
  return directory;
}

std::optional<Version> Folder::version(const char* name) const {
  struct stat status{};
  return look_at(name, status, 0) ? to_version(status) : std::nullopt;
}

bool Folder::has(const std::string& name) const {
  struct stat status{};
  return look_at(name.c_str(), status, AT_SYMLINK_NOFOLLOW);
}

}  // namespace sampletrack
