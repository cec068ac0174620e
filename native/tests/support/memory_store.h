// A store with no file system under it, which does no more than a store must.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "storage/store.h"

namespace sampletrack::test {

class MemoryStore : public Store {
 public:
  // It is what open_store(location()) gives, while it lives.
  static std::shared_ptr<MemoryStore> create();

  void write(const std::string& name, std::string contents);
  void remove(const std::string& name);

  const std::string& location() const override { return location_; }
  Names list(const NameFilter& wanted, const ListOptions& options) const override;
  std::vector<FolderEntry> entries(const std::string& folder) const override;
  std::optional<Version> version(const char* name) const override;
  std::unique_ptr<File> open(const char* name, Caching caching) const override;

  // To see what a reader does with a store that is slow, or down.
  std::atomic<bool> slow = false;  // Each open then takes a few milliseconds.
  std::atomic<bool> down = false;
  std::atomic<bool> writes_at_rest = false;
  mutable std::atomic<int64_t> prefetched_ranges = 0;
  mutable std::atomic<int64_t> opens = 0;
  mutable std::atomic<int64_t> reads = 0;
  mutable std::atomic<int> opening = 0, most_opening = 0;

 private:
  class Snapshot;

  std::unique_lock<std::mutex> reach() const;

  std::string location_;
  mutable std::mutex mutex_;
  std::map<std::string, std::pair<Version, std::string>> files_;
  int64_t writes_ = 0;
};

}  // namespace sampletrack::test
