// The chunks in a cache's files. Their bytes are written first and their records last, so a kill
// can lose a chunk and never spoil one.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <unordered_map>

#include "storage/cache/cache_files.h"
#include "storage/cache/cache_format.h"
#include "storage/local/mapped_file.h"

namespace sampletrack {

// Any thread may call any method.
class ChunkLog {
 public:
  struct Chunk {
    CacheKey key;
    std::span<const std::byte> bytes;
    bool aligned = false;  // to a block, as direct reads need
  };

  // Throws std::system_error.
  explicit ChunkLog(const std::string& folder);

  const CacheFiles& files() const { return files_; }
  // No other in this process has it, and it is not 0.
  int64_t number() const { return number_; }
  bool is_empty() const { return data_bytes_ == 0; }
  // As far as this process has seen.
  int64_t data_bytes() const { return data_bytes_; }
  // How many more bytes it takes, in one chunk, before the two files have `limit`.
  int64_t room(int64_t limit) const;
  // Whether it has been deleted, or has lost data, so that another should take its place.
  bool is_lost() const { return damaged_ || files_.are_deleted(); }

  // The chunk's offset in the data file.
  std::optional<int64_t> find(const CacheKey& key);
  // Moves each place on by its chunk's offset. Returns whether it has all of those.
  bool add_offsets(std::span<const CacheKey> chunks, std::span<Range> places);
  // Takes in what other processes have added.
  void catch_up();
  // Adds those that it lacks, as far as there is room. Throws std::system_error.
  void add(std::span<const Chunk> chunks, int64_t limit);

  // Fills the ranges of the data file, unless it is damaged.
  bool read(std::span<const Range> ranges, bool may_map = false,
            Purpose purpose = Purpose::kForABatch);

 private:
  struct Entry {
    int64_t offset = 0;
    int32_t count = 0;
    // After a power cut a record can outlive its bytes, so those of an earlier boot are checked.
    bool trusted = false;
    uint64_t checksum = 0;
  };

  void read_new_records();
  void enter(std::span<const IndexRecord> records);
  bool verify(const CacheKey& key, const Entry& entry);
  void require_free_space(int64_t bytes) const;
  bool seem_at_hand(std::span<const Range> ranges) const;
  std::shared_ptr<const MappedFile> mapping();
  void give_up();

  static inline std::atomic<int64_t> count_ = 0;
  const int64_t number_ = ++count_;
  const CacheFiles files_;
  std::atomic<bool> damaged_ = false;

  std::mutex tail_mutex_;              // for the files' ends
  std::atomic<int64_t> refusals_ = 0;  // of the lock between processes
  std::atomic<int64_t> index_bytes_ = sizeof(IndexRecord);
  std::atomic<int64_t> data_bytes_ = 0;

  std::shared_mutex mutex_;
  std::unordered_map<CacheKey, Entry, CacheKey::Hasher> entries_;
  std::shared_ptr<const MappedFile> mapping_;
};

}  // namespace sampletrack
