#include "storage/held_files.h"

#include <sys/resource.h>

#include <algorithm>

namespace sampletrack {
namespace {

thread_local HeldFiles* held_files = nullptr;

}  // namespace

HeldFiles::Scope::Scope(HeldFiles* files) : outer_(std::exchange(held_files, files)) {}
HeldFiles::Scope::~Scope() { held_files = outer_; }

HeldFiles::Entry& HeldFiles::entry_of(const Store& store, const char* name) {
  const Key key(&store, name);
  const std::scoped_lock lock(mutex_);
  Entry*& entry = by_name_[key];
  if (entry == nullptr) (entry = &entries_.emplace_back())->key = key;
  return *entry;
}

void HeldFiles::expect(const Store& store, const char* name, Range range) {
  entry_of(store, name).expected.push_back(range);
}

std::shared_ptr<const File> HeldFiles::open(const Store& store, const char* name) {
  return open(entry_of(store, name));
}

std::shared_ptr<const File> HeldFiles::open(Entry& entry) {
  const std::scoped_lock lock(entry.mutex);
  if (entry.file) return entry.file;
  const auto [store, name] = entry.key;
  std::shared_ptr<const File> file = store->open(name.data(), caching_);  // NOLINT(*-data-usage)
  if (file->descriptor().value_or(0) <= highest_descriptor_) return entry.file = file;
  full_ = true;
  return file;
}

void HeldFiles::prefetch(int64_t number, bool opens_are_cheap) {
  Entry& entry = entries_[number];
  const std::vector<Range> ranges = std::exchange(entry.expected, {});
  if (ranges.empty() || (full_ && !entry.file && !opens_are_cheap)) return;
  try {
    open(entry)->prefetch(ranges);
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): reading it meets that again.
  }
}

int64_t HeldFiles::close(int64_t number) {
  const auto file = std::exchange(entries_[number].file, nullptr);
  return file ? file->bytes_in_memory() : 0;
}

void HeldFiles::close(const Store& store, const char* name) {
  Entry& entry = entry_of(store, name);
  const std::scoped_lock lock(entry.mutex);
  entry.file.reset();
}

std::shared_ptr<const File> open_held(const Store& store, const char* name, Caching caching) {
  if (held_files != nullptr) return held_files->open(store, name);
  return store.open(name, caching);
}

std::optional<Version> version_held(const Store& store, const char* name) {
  if (held_files != nullptr) return held_files->open(store, name)->version();
  return store.version(name);
}

void read_held(const Store& store, std::span<const Request> requests, Locality locality) {
  if (held_files == nullptr) return store.read(requests, locality);
  for (const Request& request : requests) held_files->open(store, request.name)->serve(request);
}

void close_held(const Store& store, const char* name) {
  if (held_files != nullptr) held_files->close(store, name);
}

int64_t descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, 1 << 20));
}

}  // namespace sampletrack
