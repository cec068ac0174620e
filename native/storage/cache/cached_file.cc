#include "storage/cache/cached_file.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "base/blocks.h"
#include "storage/held_files.h"

namespace sampletrack {
namespace {

// One file's chunks that are fetched at once.
constexpr int64_t kLongestFill = 16 << 20;

}  // namespace

bool place_in_log(ChunkLog& log, const CachedStore::Pin& pin, std::span<const Range> ranges,
                  std::vector<Range>& places) {
  if (!pin.has(ranges)) return false;
  std::vector<CacheKey> chunks;
  chunks.reserve(ranges.size());
  for (const Range& range : ranges) {
    for_each_chunk(range, [&](int64_t chunk, const Range& within) {
      chunks.push_back(pin.key.with(chunk));
      places.push_back(within);
    });
  }
  if (log.add_offsets(chunks, std::span(places).last(chunks.size()))) return true;
  places.resize(places.size() - chunks.size());
  return false;
}

CachedFile::CachedFile(const CachedStore& store, const char* name, CachedStore::Pin pin,
                       Caching caching)
    : store_(store), name_(name), pin_(std::move(pin)), log_(store.cache_->log()) {
  if (caching != Caching::kDirect || !log_) return;
  // cuFile registers a descriptor only once, so each file has its own.
  const std::string path = concat("/proc/self/fd/", log_->files().data.get());
  direct_ = Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC));
}

int64_t CachedFile::chunk_bytes(int64_t chunk) const {
  return std::min(kChunkBytes, size() - chunk * kChunkBytes);
}

bool CachedFile::place(Range range, std::vector<Range>& places) const {
  places.clear();
  return log_ && place_in_log(*log_, pin_, {&range, 1}, places);
}

// To compare all of a large file would take as long as it took to cache it.
bool CachedFile::agrees_with_source() const {
  constexpr size_t kMostCompared = 16;
  std::vector<Range> held;
  std::vector<Range> places;
  for (int64_t chunk = 0; chunk * kChunkBytes < size(); chunk++) {
    const Range range{chunk * kChunkBytes, chunk_bytes(chunk)};
    if (place(range, places)) held.push_back(range);
  }
  const auto file = store_.source_.open(name_.c_str(), Caching::kCached);
  for (size_t i = 0; i < held.size(); i += held.size() / kMostCompared + 1) {
    std::string cached(held[i].count, '\0');
    held[i].out = reinterpret_cast<std::byte*>(cached.data());
    if (!place(held[i], places) || !log_->read(places, false)) continue;
    if (cached != file->read_string(held[i].offset, held[i].count)) return false;
  }
  return true;
}

// If the file has changed, the next to open it gets the new version.
template <typename Work>
void CachedFile::at_source(const Work& work) const {
  try {
    work();
  } catch (const DataError&) {
    store_.unpin(name_.c_str());
    if (store_.options_.follows_changes) throw;
    const auto now = store_.source_.version(name_.c_str());
    if (!now || *now == version()) throw;
    if (now->has_last_write_of(version()) && agrees_with_source()) {
      store_.repin(name_.c_str(), *now);
      throw;
    }
    throw DataError("it has changed since the pipeline was built, and the cache may hold the old ",
                    "contents of the files that go with it; build the pipeline again");
  }
}

std::shared_ptr<const File> CachedFile::source() const {
  const std::scoped_lock lock(mutex_);
  if (source_) return source_;
  std::shared_ptr<const File> opened = store_.source_.open(name_.c_str(), Caching::kCached);
  require_same(opened->version(), version());
  if (opened->descriptor().value_or(0) <= highest_held_descriptor()) source_ = opened;
  return opened;
}

int64_t CachedFile::bytes_in_memory() const {
  const std::scoped_lock lock(mutex_);
  return source_ ? source_->bytes_in_memory() : 0;
}

int64_t CachedFile::room() const {
  return log_ && store_.cache_->may_write() ? log_->room(store_.options_.limit) : 0;
}

void CachedFile::fill(std::span<const Range> ranges) const {
  if (!log_) return;
  std::vector<int64_t> missing;
  for (const Range& range : ranges) {
    for (int64_t chunk = range.offset / kChunkBytes; chunk * kChunkBytes < range.end(); chunk++) {
      const bool is_noted = !missing.empty() && missing.back() == chunk;
      if (!is_noted && !log_->find(pin_.key.with(chunk))) missing.push_back(chunk);
    }
  }
  for (std::span<const int64_t> rest = missing; !rest.empty();) {
    const auto some = rest.first(std::min<size_t>(rest.size(), kLongestFill / kChunkBytes));
    rest = rest.subspan(some.size());
    store_.cache_->in_turn(pin_.key, {some.begin(), some.end()}, chunk_bytes(some[0]),
                           [this](std::vector<int64_t> own) { fetch(std::move(own)); });
  }
}

void CachedFile::fetch(std::vector<int64_t> chunks) const {
  constexpr int64_t kSmallestAligned = 16 << 10;
  log_->catch_up();
  std::erase_if(chunks, [this](int64_t chunk) { return log_->find(pin_.key.with(chunk)); });
  const int64_t room = this->room();
  if (chunks.empty() || chunk_bytes(chunks[0]) > room) return;

  const auto bytes =
      std::make_unique_for_overwrite<std::byte[]>(chunks.size() * chunk_bytes(chunks[0]));
  std::vector<Range> ranges;
  std::vector<ChunkLog::Chunk> fetched;
  int64_t total = 0;
  for (const int64_t chunk : chunks) {
    const Bytes own(bytes.get() + total, chunk_bytes(chunk));
    total += std::ssize(own);
    if (total > room) break;
    ranges.push_back({chunk * kChunkBytes, std::ssize(own), own.data()});
    fetched.push_back({pin_.key.with(chunk), own, size() >= kSmallestAligned});
  }
  const Request request{name_.c_str(), &version(), ranges};
  at_source([&] {
    // A remote file would keep its answers for as long as it is open.
    if (store_.source_.is_remote()) return store_.source_.read({&request, 1}, Locality::kUnknown);
    source()->serve(request);
  });
  store_.cache_->add(*log_, fetched, store_.options_.limit);
}

// A remote file's whole chunks would not all fit in memory, so they are added here and now. A local
// one's go to the page cache, and are added by whichever threads read them.
void CachedFile::prefetch(std::span<const Range> ranges) const {
  const std::vector<Range> wanted = merged(ranges, size(), 0);
  if (store_.source_.is_remote()) fill(wanted);
  const int64_t unit = !store_.source_.is_remote() && room() >= kChunkBytes ? kChunkBytes : 1;
  std::vector<Range> places;
  std::vector<Range> elsewhere;
  for (const Range& range : wanted) {
    if (!place(range, places)) {
      const int64_t start = round_down(range.offset, unit);
      elsewhere.push_back({start, round_up(range.end(), unit) - start});
      continue;
    }
    for (const Range& one : places) log_->files().data.prefetch(one.offset, one.count);
  }
  if (!elsewhere.empty()) at_source([&] { source()->prefetch(elsewhere); });
}

void CachedFile::read(int64_t offset, Bytes out) const {
  const Range range{offset, std::ssize(out), out.data()};
  require(offset, range.count);
  std::vector<Range> places;
  if (!place(range, places)) {
    // Whoever reads a file through gets twice as much each time.
    std::unique_lock lock(mutex_);
    const bool follows = offset <= last_miss_.end() && range.end() > last_miss_.end();
    const int64_t count =
        std::max(range.count, follows ? std::min(2 * last_miss_.count, kLongestFill) : 0);
    const Range miss =
        last_miss_ = {offset, std::min(round_up(offset + count, kChunkBytes), size()) - offset};
    lock.unlock();
    fill({&miss, 1});
    if (!place(range, places)) places.clear();
  }
  if (!places.empty() && log_->read(places, false)) return;
  if (range.count > 0)
    at_source([&] { source()->serve({name_.c_str(), &version(), {&range, 1}}); });
}

std::optional<int> CachedFile::descriptor() const {
  return direct_ ? std::optional(direct_.get()) : std::nullopt;
}

std::optional<Extent> CachedFile::extent(int64_t offset, int64_t count) const {
  const Range wanted{offset, count};
  fill({&wanted, 1});
  std::vector<Range> places;
  if (!place(wanted, places) || places.empty()) return std::nullopt;
  Range first = places[0];
  for (size_t i = 1; i < places.size() && places[i].offset == first.end(); i++)
    first.count += places[i].count;
  return Extent{first.offset, first.count, log_->data_bytes()};
}

}  // namespace sampletrack
