#include "storage/holding_store.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "storage/copy_ranges.h"

namespace sampletrack {

namespace {

uint64_t hash_of_version(const Version& version) {
  Hash hash;
  hash.add(version.size);
  hash.add(version.tag);
  return hash.value();
}

}  // namespace

class HoldingStore::HoldingFile : public File {
 public:
  HoldingFile(const HoldingStore& store, const char* name, Caching caching)
      : store_(store), name_(name), source_(store.source_->open(name, caching)) {}

  void read(int64_t offset, Bytes out) const override {
    if (store_.read_held(name_.c_str(), version(), {offset, std::ssize(out), out.data()})) return;
    source_->read(offset, out);
  }

  void prefetch(std::span<const Range> ranges) const override {
    std::vector<Range> others;
    for (const Range& range : ranges) {
      if (!store_.holder(name_.c_str(), version(), range)) others.push_back(range);
    }
    source_->prefetch(others);
  }

  const Version& version() const override { return source_->version(); }
  bool is_unchanged() const override { return source_->is_unchanged(); }
  int64_t bytes_in_memory() const override { return source_->bytes_in_memory(); }
  std::optional<int> descriptor() const override { return source_->descriptor(); }
  std::optional<Extent> extent(int64_t offset, int64_t count) const override {
    return source_->extent(offset, count);
  }

 private:
  const HoldingStore& store_;
  std::string name_;
  std::unique_ptr<File> source_;
};

std::unique_ptr<File> HoldingStore::open(const char* name, Caching caching) const {
  return std::make_unique<HoldingFile>(*this, name, caching);
}

std::shared_ptr<const File> HoldingStore::fetch(const char* name,
                                                std::span<const Range> ranges) const {
  std::shared_ptr<const File> file = source_->open(name, Caching::kCached);
  file->prefetch(ranges);
  return file;
}

std::shared_ptr<void> HoldingStore::hold(const char* name, std::span<const Range> ranges) const {
  const std::shared_ptr<const File> file = fetch(name, ranges);
  if (file->bytes_in_memory() == 0) return nullptr;  // A cache has taken them.
  const std::scoped_lock lock(mutex_);
  const auto own = held_.try_emplace(name).first;
  for (const Range& range : ranges) {
    own->second.insert(
        std::ranges::upper_bound(own->second, range.end(), {}, &Held::end),
        {range.end(), range.offset, hash_of_version(file->version()), nullptr, file});
  }
  // It keeps the file, so that that is closed with no lock held.
  return {&own->second, [this, own, file](void* /*ranges*/) {
            const std::scoped_lock again(mutex_);
            std::erase_if(own->second, [&file](const Held& one) { return one.file == file; });
            if (own->second.empty()) held_.erase(own);
          }};
}

HoldingStore::Held* HoldingStore::find(HeldRanges& held, uint64_t version, const Range& range) {
  const auto found = std::find_if(
      std::ranges::lower_bound(held, range.end(), {}, &Held::end), held.end(),
      [&](const Held& one) { return one.start <= range.offset && one.version == version; });
  return found == held.end() ? nullptr : &*found;
}

std::optional<HoldingStore::Held> HoldingStore::holder(const char* name, const Version& version,
                                                       const Range& range) const {
  const std::shared_lock lock(mutex_);
  const auto own = held_.find(std::string_view(name));
  const Held* found =
      own == held_.end() ? nullptr : find(own->second, hash_of_version(version), range);
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

bool HoldingStore::read_held(const char* name, const Version& version, const Range& range) const {
  const auto held = holder(name, version, range);
  if (!held) return false;
  held->file->read(range.offset, Bytes(range.out, range.count));
  if (held->bytes != nullptr) return true;
  const std::byte* bytes = held->file->in_memory({held->start, held->end - held->start});
  if (bytes == nullptr) return true;
  const std::scoped_lock lock(mutex_);
  const auto own = held_.find(std::string_view(name));
  Held* same = own == held_.end() ? nullptr : find(own->second, held->version, range);
  if (same != nullptr && same->file == held->file) same->bytes = bytes;
  return true;
}

std::vector<Range> HoldingStore::copy_at_hand(const Request& request) const {
  const uint64_t version = hash_of_version(*request.version);
  const std::shared_lock lock(mutex_);
  const auto own = held_.find(std::string_view(request.name));
  if (own == held_.end()) return {request.ranges.begin(), request.ranges.end()};
  std::vector<Range> rest;
  std::vector<Range> found;
  found.reserve(request.ranges.size());
  for (const Range& range : request.ranges) {
    if (range.count == 0) continue;
    const Held* held = find(own->second, version, range);
    if (held != nullptr && held->bytes != nullptr) {
      const std::byte* from = held->bytes + (range.offset - held->start);
      found.push_back({reinterpret_cast<intptr_t>(from), range.count, range.out});
    } else {
      rest.push_back(range);
    }
  }
  copy_ranges(0, found, request.purpose);
  return rest;
}

void HoldingStore::read(std::span<const Request> requests, Locality locality) const {
  std::vector<std::vector<Range>> missing;
  std::vector<Request> others;
  for (const Request& request : requests) {
    if (request.version == nullptr) {
      others.push_back(request);
      continue;
    }
    std::vector<Range> rest = copy_at_hand(request);
    std::erase_if(rest,
                  [&](const Range& one) { return read_held(request.name, *request.version, one); });
    if (rest.empty()) continue;
    others.push_back(
        {request.name, request.version, missing.emplace_back(std::move(rest)), request.purpose});
  }
  if (!others.empty()) read_unheld(others, locality);
}

}  // namespace sampletrack
