#include "support/memory_store.h"

#include <thread>

#include "base/paths.h"
#include "storage/locations.h"

namespace sampletrack::test {

// Like an object in a bucket, it reads the version that was opened, whatever has happened since.
class MemoryStore::Snapshot : public File {
 public:
  Snapshot(const MemoryStore& store, Version version, std::string contents)
      : store_(store), version_(std::move(version)), contents_(std::move(contents)) {}

  const Version& version() const override { return version_; }
  bool is_unchanged() const override { return true; }

  void read(int64_t offset, Bytes out) const override {
    require(offset, std::ssize(out));
    store_.reads++;
    contents_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
  }

  void prefetch(std::span<const Range> ranges) const override {
    store_.prefetched_ranges += std::ssize(ranges);
  }

 private:
  const MemoryStore& store_;
  Version version_;
  std::string contents_;
};

std::shared_ptr<MemoryStore> MemoryStore::create() {
  static int count = 0;
  const std::string scheme = concat("memory", count++);
  auto store = std::make_shared<MemoryStore>();
  store->location_ = scheme + "://data";
  register_store(scheme, [weak = std::weak_ptr(store)](const std::string&) { return weak.lock(); });
  return store;
}

void MemoryStore::write(const std::string& name, std::string contents) {
  const std::scoped_lock lock(mutex_);
  const Version version{.size = std::ssize(contents),
                        .tag = concat("a tag too long to be a small string ", writes_++),
                        .is_at_rest = writes_at_rest};
  files_[name] = {version, std::move(contents)};
}

void MemoryStore::remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  files_.erase(name);
}

std::unique_lock<std::mutex> MemoryStore::reach() const {
  if (down) throw StoreError(location_, " is down");
  return std::unique_lock(mutex_);
}

Names MemoryStore::list(const NameFilter& wanted, const ListOptions& options) const {
  const auto lock = reach();
  Names names;
  int64_t left = options.most_entries;
  for (const auto& [name, file] : files_) {
    if (name.starts_with('.') || name.find("/.") != std::string::npos) continue;
    if (!name.starts_with(options.folder)) continue;
    if (left-- == 0) break;
    if (wanted(name)) names.add(name);
  }
  return names;
}

std::vector<FolderEntry> MemoryStore::entries(const std::string& folder) const {
  const auto lock = reach();
  std::vector<FolderEntry> found;
  for (const auto& [name, file] : files_) {
    if (!name.starts_with(folder)) continue;
    const size_t slash = name.find('/', folder.size());
    const std::string first = name.substr(folder.size(), slash - folder.size());
    if (!found.empty() && found.back().name == first) continue;
    found.push_back(
        {first, slash == name.npos ? FolderEntry::Kind::kFile : FolderEntry::Kind::kFolder});
  }
  return found;
}

std::optional<Version> MemoryStore::version(const char* name) const {
  const auto lock = reach();
  const auto found = files_.find(std::string(without_dot_slash(name)));
  return found == files_.end() ? std::nullopt : std::optional(found->second.first);
}

std::unique_ptr<File> MemoryStore::open(const char* name, Caching /*caching*/) const {
  if (slow) {
    const int now = ++opening;
    for (int most = most_opening; most < now;) most_opening.compare_exchange_weak(most, now);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    opening--;
  }
  const auto lock = reach();
  const auto found = files_.find(std::string(without_dot_slash(name)));
  opens++;
  if (found == files_.end()) throw DataError("it does not exist");
  return std::make_unique<Snapshot>(*this, found->second.first, found->second.second);
}

}  // namespace sampletrack::test
