#include "storage/cache/cached_store.h"

#include <algorithm>
#include <utility>

#include "base/paths.h"
#include "storage/cache/cached_file.h"

namespace sampletrack {

CachedStore::CachedStore(const Store& source, CacheOptions options)
    : source_(source),
      options_(std::move(options)),
      root_key_(CacheKey().with(source.address())),
      cache_(Cache::at(options_.folder)) {}

bool CachedStore::is_empty() const {
  const auto log = cache_->log();
  if (log) log->catch_up();
  return !log || log->is_empty();
}

CacheKey CachedStore::key_of(std::string_view name) const {
  return (is_absolute(name) ? CacheKey() : root_key_).with(without_dot_slash(name));
}

std::optional<CachedStore::Pin> CachedStore::pin(const char* name) const {
  const CacheKey key = key_of(name);
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = pins_.find(key); found != pins_.end()) return found->second;
  }
  const auto version = source_.version(name);
  if (!version) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  return pins_.emplace(key, Pin{*version, key.with(*version)}).first->second;
}

void CachedStore::unpin(const char* name) const {
  if (!options_.follows_changes) return;
  const std::scoped_lock lock(mutex_);
  pins_.erase(key_of(name));
}

void CachedStore::repin(const char* name, const Version& version) const {
  const std::scoped_lock lock(mutex_);
  pins_.at(key_of(name)).version = version;
}

void CachedStore::forget(const char* name) const {
  source_.forget(name);
  unpin(name);
}

std::optional<Version> CachedStore::version(const char* name) const {
  auto pinned = pin(name);
  return pinned ? std::optional(std::move(pinned->version)) : std::nullopt;
}

std::unique_ptr<File> CachedStore::open(const char* name, Caching caching) const {
  auto pinned = pin(name);
  if (!pinned) return source_.open(name, caching);  // which says why not
  return std::make_unique<CachedFile>(*this, name, std::move(*pinned), caching);
}

bool CachedStore::has_locally(const char* name, const Range& range) const {
  const auto log = cache_->log();
  const auto pinned = pin(name);
  std::vector<Range> places;
  return log && pinned && place_in_log(*log, *pinned, {&range, 1}, places);
}

std::vector<Request> CachedStore::place_known(const ChunkLog& log,
                                              std::span<const Request> requests,
                                              std::vector<Range>& places) const {
  // In separate loops, the processor overlaps the files' misses of its own cache.
  for (const Request& request : requests) __builtin_prefetch(request.name);
  std::vector<CacheKey> keys(requests.size());
  for (size_t i = 0; i < keys.size(); i++) keys[i] = key_of(requests[i].name);
  const std::shared_lock lock(mutex_);
  std::vector<const Pin*> pins(keys.size());
  for (size_t i = 0; i < keys.size(); i++) {
    if (const auto found = pins_.find(keys[i]); found != pins_.end()) pins[i] = &found->second;
  }
  std::vector<Request> others;
  for (size_t i = 0; i < keys.size(); i++) {
    const Pin* pin = pins[i];
    const auto& [name, version, ranges, purpose] = requests[i];
    if (pin == nullptr || pin->log != log.number() ||
        (version != nullptr && *version != pin->version) || !pin->has(ranges)) {
      others.push_back(requests[i]);
      continue;
    }
    for (const Range& one : ranges)
      places.push_back({pin->offset + one.offset, one.count, one.out});
  }
  return others;
}

bool CachedStore::place(ChunkLog& log, const Request& request, std::vector<Range>& places) const {
  auto pinned = pin(request.name);
  if (!pinned || (request.version != nullptr && *request.version != pinned->version)) return false;
  const auto offset =
      pinned->version.size <= kChunkBytes ? log.find(pinned->key.with(0L)) : std::nullopt;
  if (offset) {
    const std::scoped_lock lock(mutex_);
    const auto found = pins_.find(key_of(request.name));
    if (found != pins_.end() && found->second.key == pinned->key) {
      found->second.offset = *offset;
      found->second.log = log.number();
    }
  }
  return place_in_log(log, *pinned, request.ranges, places);
}

// All that is at hand is copied at once, with no system call for each small file.
void CachedStore::read(std::span<const Request> requests, Locality /*locality*/) const {
  if (requests.empty()) return;
  const auto log = cache_->log();
  std::vector<Range> places;
  places.reserve(2 * requests.size());
  std::vector<Request> others;
  if (log) {
    others = place_known(*log, requests, places);
    std::erase_if(others, [&](const Request& request) { return place(*log, request, places); });
  }
  if (!log || !log->read(places, options_.may_map, requests[0].purpose)) {
    others.assign(requests.begin(), requests.end());
  }
  for (const Request& request : others) {
    const auto file = open(request.name, Caching::kCached);
    file->prefetch(request.ranges);
    file->serve(request);
  }
}

}  // namespace sampletrack
