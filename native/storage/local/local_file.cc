#include "storage/local/local_file.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/blocks.h"

namespace sampletrack {

LocalFile::LocalFile(Descriptor fd) : fd_(std::move(fd)) {
  auto version = fd_.version();
  if (!version) throw NotAFile();
  version_ = std::move(*version);
}

LocalFile::LocalFile(const Folder& folder, const char* name, Caching caching)
    : LocalFile(folder.open(name)) {
  direct_ = caching == Caching::kDirect;
  // This also clears O_NONBLOCK, which cuFile refuses.
  if (direct_ && ::fcntl(fd(), F_SETFL, O_DIRECT) != 0) {
    throw DirectRefused(name, ": its file system refuses direct reads (O_DIRECT)");
  }
}

void LocalFile::read(int64_t offset, Bytes out) const {
  require(offset, std::ssize(out));
  if (direct_) return read_direct(offset, out);
  fd_.read(offset, out);
}

void LocalFile::read_ranges(std::span<const Range> ranges) const {
  if (direct_) return File::read_ranges(ranges);
  fd_.read_ranges(ranges);
}

void LocalFile::prefetch(std::span<const Range> ranges) const {
  if (direct_) return;
  for (const Range& range : merged(ranges, size(), 0)) fd_.prefetch(range.offset, range.count);
}

void LocalFile::read_direct(int64_t offset, Bytes out) const {
  // Whole blocks need no second copy if they go to a block's edge.
  while (std::ssize(out) >= kBlock &&
         (offset | reinterpret_cast<intptr_t>(out.data())) % kBlock == 0) {
    const int64_t count = fd_.read_some(offset, out.first(out.size() / kBlock * kBlock));
    offset += count;
    out = out.subspan(count);
  }
  if (out.empty()) return;
  struct alignas(kBlock) Bounce : std::array<std::byte, 1 << 20> {};
  thread_local const auto bounce = std::make_unique<Bounce>();
  while (!out.empty()) {
    const int64_t skip = offset % kBlock;
    const int64_t span = std::min(round_up(skip + std::ssize(out), kBlock), std::ssize(*bounce));
    const int64_t count =
        std::min(fd_.read_some(offset - skip, Bytes(bounce->data(), span)) - skip, std::ssize(out));
    if (count <= 0) throw FileShrank();
    std::memcpy(out.data(), bounce->data() + skip, count);
    offset += count;
    out = out.subspan(count);
  }
}

}  // namespace sampletrack
