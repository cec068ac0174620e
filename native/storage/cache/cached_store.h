// Any store, behind a cache that fills as its files are read.
#pragma once

#include <algorithm>
#include <memory>
#include <shared_mutex>
#include <unordered_map>

#include "storage/cache/cache.h"
#include "storage/cache/cache_options.h"

namespace sampletrack {

// It asks the source for each file's version once, and keeps to that until a miss shows another.
class CachedStore : public Store {
 public:
  // A version of a file, and the key that its chunks' keys are made from.
  struct Pin {
    Version version;
    CacheKey key;
    // A short cut for a file of one chunk: its offset, in the log that has this number.
    int64_t offset = 0;
    int64_t log = 0;

    bool has(std::span<const Range> ranges) const {
      return std::ranges::all_of(ranges, [this](const Range& one) {
        return one.offset >= 0 && one.end() <= version.size;
      });
    }
  };

  // `source` outlives it.
  CachedStore(const Store& source, CacheOptions options);

  bool is_empty() const;

  const std::string& location() const override { return source_.location(); }
  Names list(const NameFilter& wanted, const ListOptions& options) const override {
    return source_.list(wanted, options);
  }
  std::vector<FolderEntry> entries(const std::string& folder) const override {
    return source_.entries(folder);
  }
  std::optional<Version> version(const char* name) const override;
  std::unique_ptr<File> open(const char* name, Caching caching) const override;

  bool has(const std::string& name) const override { return source_.has(name); }
  bool has_locally(const char* name, const Range& range) const override;
  void read(std::span<const Request> requests, Locality locality) const override;
  void forget(const char* name) const override;

 private:
  friend class CachedFile;

  CacheKey key_of(std::string_view name) const;
  std::optional<Pin> pin(const char* name) const;
  // Appends the places of the small files that `log` was seen to have, and returns the others.
  std::vector<Request> place_known(const ChunkLog& log, std::span<const Request> requests,
                                   std::vector<Range>& places) const;
  bool place(ChunkLog& log, const Request& request, std::vector<Range>& places) const;
  void unpin(const char* name) const;
  // For a new version with the same contents, which keeps the old one's chunks.
  void repin(const char* name, const Version& version) const;

  const Store& source_;
  const CacheOptions options_;
  const CacheKey root_key_;
  const std::shared_ptr<Cache> cache_;
  mutable std::shared_mutex mutex_;
  mutable std::unordered_map<CacheKey, Pin, CacheKey::Hasher> pins_;  // by the keys of names
};

}  // namespace sampletrack
