#include "storage/derived.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/blocks.h"
#include "base/paths.h"
#include "storage/cache/cache.h"

namespace sampletrack {
namespace {

// The body's chunks count up from 0 and the head's down from -2. Their sizes are added last.
constexpr int64_t kSizesChunk = -1;

CacheKey key_of_result(const std::string& address, const Derived::Key& key) {
  const CacheKey root = is_absolute(key.name) ? CacheKey() : CacheKey().with(address);
  return root.with(without_dot_slash(key.name)).with(key.version).with(key.what);
}

}  // namespace

void Derived::Kept::place(Range range, std::vector<Range>& places) const {
  for_each_chunk(range, [&](int64_t chunk, const Range& within) {
    places.push_back({chunks.at(chunk) + within.offset, within.count, within.out});
  });
}

void Derived::Kept::read(std::span<const Range> places, bool may_map) const {
  if (log->read(places, may_map)) return;
  throw DataError("the cache has lost it");
}

bool Derived::Kept::is_lost() const { return log->is_lost(); }

Derived::Derived(const Store& source, CacheOptions options)
    : address_(source.address()),
      options_(std::move(options)),
      cache_(Cache::at(options_.folder)) {}

std::optional<Derived::Kept> Derived::find(const Key& key) const {
  Kept kept{.head = {}, .log = cache_->log(), .chunks = {}};
  if (!kept.log || kept.log->is_lost()) return std::nullopt;
  const CacheKey own = key_of_result(address_, key);
  const auto read = [&](int64_t chunk, Bytes out) {
    const auto at = kept.log->find(own.with(chunk));
    return at && kept.log->read({{Range{*at, std::ssize(out), out.data()}}});
  };
  kept.log->catch_up();
  std::array<int64_t, 2> sizes{};
  if (!read(kSizesChunk, std::as_writable_bytes(std::span(sizes)))) return std::nullopt;
  if (std::ranges::min(sizes) < 0 || std::ranges::max(sizes) > kept.log->data_bytes()) return {};
  kept.head.resize(sizes[0]);
  kept.size = sizes[1];
  const Bytes head = std::as_writable_bytes(std::span(kept.head));
  for (int64_t at = 0; at < sizes[0]; at += kChunkBytes) {
    const Bytes piece = head.subspan(at, std::min(kChunkBytes, sizes[0] - at));
    if (!read(kSizesChunk - 1 - at / kChunkBytes, piece)) return std::nullopt;
  }
  for (int64_t chunk = 0; chunk * kChunkBytes < kept.size; chunk++) {
    const auto at = kept.log->find(own.with(chunk));
    if (!at) return std::nullopt;
    kept.chunks.push_back(*at);
  }
  return kept;
}

void Derived::add(const Key& key, std::span<const std::byte> head,
                  std::span<const std::byte> body) const {
  const auto log = cache_->log();
  const std::array<int64_t, 2> sizes{std::ssize(head), std::ssize(body)};
  const CacheKey own = key_of_result(address_, key);
  std::vector<ChunkLog::Chunk> chunks;
  const auto cut = [&](std::span<const std::byte> bytes, int64_t number, int64_t step) {
    for (; !bytes.empty(); bytes = bytes.subspan(chunks.back().bytes.size()), number += step) {
      chunks.push_back(
          {own.with(number), bytes.first(std::min<size_t>(bytes.size(), kChunkBytes))});
    }
  };
  cut(body, 0, 1);
  cut(head, kSizesChunk - 1, -1);
  cut(std::as_bytes(std::span(sizes)), kSizesChunk, 0);
  const int64_t needed = sizes[0] + sizes[1] + std::ssize(chunks) * 2 * kCacheLine;
  if (log && needed <= log->room(options_.limit)) cache_->add(*log, chunks, options_.limit);
}

}  // namespace sampletrack
