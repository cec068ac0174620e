// An open file of a store that is behind a cache.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "storage/cache/cached_store.h"

namespace sampletrack {

// Appends where the ranges' parts lie in the data file, if all of them are there.
bool place_in_log(ChunkLog& log, const CachedStore::Pin& pin, std::span<const Range> ranges,
                  std::vector<Range>& places);

class CachedFile : public File {
 public:
  CachedFile(const CachedStore& store, const char* name, CachedStore::Pin pin, Caching caching);

  const Version& version() const override { return pin_.version; }
  bool is_unchanged() const override { return true; }
  void read(int64_t offset, Bytes out) const override;
  void prefetch(std::span<const Range> ranges) const override;
  int64_t bytes_in_memory() const override;
  std::optional<int> descriptor() const override;
  std::optional<Extent> extent(int64_t offset, int64_t count) const override;

 private:
  int64_t chunk_bytes(int64_t chunk) const;
  bool place(Range range, std::vector<Range>& places) const;
  // Adds the chunks that the ranges touch, as far as the cache takes them.
  void fill(std::span<const Range> ranges) const;
  void fetch(std::vector<int64_t> chunks) const;
  // The bytes that the cache would still take.
  int64_t room() const;
  std::shared_ptr<const File> source() const;
  // Whether chunks from all over what the cache holds of the file are still the source's.
  bool agrees_with_source() const;
  template <typename Work>
  void at_source(const Work& work) const;

  const CachedStore& store_;
  const std::string name_;
  const CachedStore::Pin pin_;
  const std::shared_ptr<ChunkLog> log_;  // may be null
  Descriptor direct_;                    // of the data file

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const File> source_;
  mutable Range last_miss_;
};

}  // namespace sampletrack
