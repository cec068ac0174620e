// What a cache keeps beside files' own bytes: results that were worked out from them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/cache/cache_options.h"
#include "storage/store.h"

namespace sampletrack {

class Cache;
class ChunkLog;

// Any thread that shares the process's descriptors may call any method.
class Derived {
 public:
  // One version of a file, and a text that tells the result from all others of it.
  struct Key {
    const char* name;
    const Version& version;
    std::string what;
  };

  // A result's head has been read, and its body stays in the cache.
  struct Kept {
    std::string head;
    int64_t size = 0;  // of the body
    std::shared_ptr<ChunkLog> log;
    std::vector<int64_t> chunks;

    // Appends where a range of the body lies, for read().
    void place(Range range, std::vector<Range>& places) const;
    // Throws DataError if the cache has lost them.
    void read(std::span<const Range> places, bool may_map) const;
    bool is_lost() const;
  };

  Derived(const Store& source, CacheOptions options);

  std::optional<Kept> find(const Key& key) const;
  // It does nothing if there is no room.
  void add(const Key& key, std::span<const std::byte> head, std::span<const std::byte> body) const;

 private:
  std::string address_;
  CacheOptions options_;
  std::shared_ptr<Cache> cache_;
};

}  // namespace sampletrack
