// What a cache keeps on the disk; see docs/stored-formats.md. To change any of it, even a hash,
// is to make a new version, which gets a folder of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "storage/store.h"

namespace sampletrack {

constexpr const char* kCacheSubfolder = "sampletrack-cache-1";
// Files are kept in chunks of this size, and a last shorter one.
constexpr int64_t kChunkBytes = 256 << 10;

// Calls visit(a chunk's number, the range's part of it) for each that the range touches.
template <typename Visit>
void for_each_chunk(Range range, const Visit& visit) {
  while (range.count > 0) {
    const int64_t within = range.offset % kChunkBytes;
    const int64_t count = std::min(range.count, kChunkBytes - within);
    visit(range.offset / kChunkBytes, Range{within, count, range.out});
    range = {range.offset + count, range.count - count,
             range.out != nullptr ? range.out + count : nullptr};
  }
}

// A hash that is long enough to be taken for what it was made of.
struct CacheKey {
  uint64_t high = 0;
  uint64_t low = 0;

  bool operator==(const CacheKey&) const = default;

  // From a store's address to a name in it, from that to a version, and from that to a chunk.
  CacheKey with(std::string_view text) const;
  CacheKey with(const Version& version) const { return with(version.tag).with(version.size); }
  CacheKey with(int64_t number) const;

  struct Hasher {
    size_t operator()(const CacheKey& key) const noexcept { return key.low; }
  };
};

uint64_t chunk_checksum(std::span<const std::byte> bytes);

// The index is a run of these, in the machine's byte order. The first is its header, which has
// kIndexMagic for a key and the number of the data file for an offset.
struct IndexRecord {
  CacheKey key;
  int64_t offset = 0;  // in the data file
  int64_t count = 0;
  uint64_t checksum = 0;
  uint64_t boot = 0;  // of the machine that wrote it
  uint64_t unused = 0;
  uint64_t seal = 0;  // the checksum of all the above

  IndexRecord sealed() const;
  bool is_whole() const { return seal == sealed().seal; }
};
static_assert(sizeof(IndexRecord) == 64);

constexpr CacheKey kIndexMagic{0x7274656C706D6173, 0x31786469206B6361};  // "sampletrack idx1"

}  // namespace sampletrack
