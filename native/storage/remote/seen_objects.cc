#include "storage/remote/seen_objects.h"

#include <algorithm>
#include <utility>

#include "base/fork.h"
#include "base/hash.h"
#include "base/paths.h"

namespace sampletrack {
namespace {

uint64_t hash_of(std::string_view text) {
  Hash hash;
  hash.add(text);
  return hash.value();
}

Version tagged(int64_t size, uint64_t tag) {
  return {size, {reinterpret_cast<const char*>(&tag), sizeof(tag)}};
}

void widen_to_hold(std::optional<std::string>& folder, std::string_view url) {
  if (folder) url = {url.begin(), std::ranges::mismatch(url, *folder).in1};
  folder = url.substr(0, base_of(url));
}

}  // namespace

Version object_version(int64_t size, std::string_view etag) { return tagged(size, hash_of(etag)); }

SeenObjects::Sighting SeenObjects::find(std::string_view url) const {
  const uint64_t key = hash_of(url);
  const std::scoped_lock lock(fork_safe_mutex());
  if (const auto found = entries_.find(key); found != entries_.end()) {
    const auto [size, tag] = found->second;
    return {size != kUnknown, size < 0 ? std::nullopt : std::optional(tagged(size, tag))};
  }
  return {complete_.contains(url.substr(0, base_of(url))) || is_deeply_listed(url), std::nullopt};
}

bool SeenObjects::is_deeply_listed(std::string_view url) const {
  for (size_t end = url.find('/'); end != url.npos; end = url.find('/', end + 1)) {
    if (deeply_complete_.contains(url.substr(0, end + 1))) return true;
  }
  return false;
}

void SeenObjects::set(std::string_view url, const Sighting& sighting) {
  Entry entry{sighting.known ? kMissing : kUnknown, 0};
  if (sighting.version) {
    entry.size = sighting.version->size;
    sighting.version->tag.copy(reinterpret_cast<char*>(&entry.tag), sizeof(entry.tag));
  }
  const uint64_t key = hash_of(url);
  const std::scoped_lock lock(fork_safe_mutex());
  entries_[key] = entry;
}

void SeenObjects::complete(const std::string& folder, bool deep) {
  const std::scoped_lock lock(fork_safe_mutex());
  (deep ? deeply_complete_ : complete_).insert(folder);
}

std::vector<SeenObjects::Listing> SeenObjects::clear() {
  const std::scoped_lock lock(fork_safe_mutex());
  std::vector<Listing> listings;
  for (const std::string& folder : deeply_complete_) {
    const bool is_inner = !listings.empty() && folder.starts_with(listings.back().folder);
    if (!is_inner) listings.push_back({folder, true});
  }
  for (const std::string& folder : complete_) {
    if (!is_deeply_listed(folder)) listings.push_back({folder, false});
  }
  complete_.clear();
  deeply_complete_.clear();
  entries_.clear();
  misses_ = 0;
  return listings;
}

std::optional<std::pair<std::string, int64_t>> SeenObjects::count_miss(std::string_view url) {
  constexpr int64_t kPage = 1000;  // entries, for the price of one request
  const std::scoped_lock lock(fork_safe_mutex());
  widen_to_hold(folder_of_misses_, url);
  misses_++;
  if (misses_ != 2 && misses_ != 16 && misses_ != 256 && misses_ != 4096) return std::nullopt;
  // The first is for the few files of a pack or the like, which are asked about in turn.
  return std::pair(folder_of_misses_.value_or(""), misses_ == 2 ? kPage : misses_ * kPage);
}

}  // namespace sampletrack
