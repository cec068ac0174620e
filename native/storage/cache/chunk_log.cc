#include "storage/cache/chunk_log.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <vector>

#include "base/blocks.h"
#include "base/copy.h"
#include "storage/limits.h"

namespace sampletrack {
namespace {

constexpr int64_t kRecordBytes = sizeof(IndexRecord);

uint64_t this_boot() {
  static const uint64_t boot = [] {
    std::string id;
    if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> id))
      id = concat(std::random_device()());
    return CacheKey().with(id).low;
  }();
  return boot;
}

}  // namespace

ChunkLog::ChunkLog(const std::string& folder) : files_(folder) { read_new_records(); }

int64_t ChunkLog::room(int64_t limit) const {
  return damaged_ ? 0 : limit - round_up(data_bytes_, kBlock) - index_bytes_ - kRecordBytes;
}

void ChunkLog::give_up() {
  if (!damaged_.exchange(true)) files_.discard();
}

void ChunkLog::catch_up() {
  if (size_of(files_.index) < index_bytes_ + kRecordBytes) return;
  const std::scoped_lock lock(tail_mutex_);
  read_new_records();
}

// A record that is not whole is still being written, or its writer is gone and the next one will
// write over it.
void ChunkLog::read_new_records() {
  constexpr int64_t kMostAtOnce = 16384;
  while (const int64_t count = std::clamp<int64_t>(
             (size_of(files_.index) - index_bytes_) / kRecordBytes, 0, kMostAtOnce)) {
    std::vector<IndexRecord> records(count);
    if (::pread(files_.index.get(), records.data(), count * kRecordBytes, index_bytes_) < 0) break;
    if (!files_.have_same_header()) break;
    const auto torn = std::ranges::find_if_not(records, &IndexRecord::is_whole);
    enter({records.begin(), torn});
    if (torn != records.end()) break;
  }
  // To add to a file that has been cut short would leave zeros where chunks were.
  const bool is_cut = size_of(files_.data) < data_bytes_ || size_of(files_.index) < index_bytes_;
  if (is_cut || !files_.have_same_header()) give_up();
}

void ChunkLog::enter(std::span<const IndexRecord> records) {
  const std::scoped_lock lock(mutex_);
  for (const IndexRecord& record : records) {
    entries_[record.key] = {record.offset, static_cast<int32_t>(record.count),
                            record.boot == this_boot(), record.checksum};
    data_bytes_ = std::max<int64_t>(data_bytes_, record.offset + record.count);
  }
  index_bytes_ += std::ssize(records) * kRecordBytes;
}

std::optional<int64_t> ChunkLog::find(const CacheKey& key) {
  std::shared_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || damaged_) return std::nullopt;
  const Entry entry = found->second;
  lock.unlock();
  return entry.trusted || verify(key, entry) ? std::optional(entry.offset) : std::nullopt;
}

// Under one lock, the processor overlaps the searches' misses of its own cache.
bool ChunkLog::add_offsets(std::span<const CacheKey> chunks, std::span<Range> places) {
  size_t done = 0;
  for (const std::shared_lock lock(mutex_); done < chunks.size() && !damaged_; done++) {
    const auto found = entries_.find(chunks[done]);
    if (found == entries_.end() || !found->second.trusted) break;
    places[done].offset += found->second.offset;
  }
  for (; done < chunks.size(); done++) {
    const auto offset = find(chunks[done]);
    if (!offset) return false;
    places[done].offset += *offset;
  }
  return true;
}

bool ChunkLog::verify(const CacheKey& key, const Entry& entry) {
  const auto bytes = std::make_unique_for_overwrite<std::byte[]>(entry.count);
  const bool sound = read({{{entry.offset, entry.count, bytes.get()}}}) &&
                     chunk_checksum(Bytes(bytes.get(), entry.count)) == entry.checksum;
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.offset != entry.offset) return sound;
  found->second.trusted = sound;
  if (!sound) entries_.erase(found);
  return sound;
}

// Checkpoints are often written to the same disk.
void ChunkLog::require_free_space(int64_t bytes) const {
  constexpr uint64_t kMostSpared = 10ULL << 30;
  struct statvfs space{};
  if (::fstatvfs(files_.data.get(), &space) != 0 || space.f_blocks == 0) return;
  const uint64_t spared = std::min<uint64_t>(space.f_blocks * space.f_frsize / 20, kMostSpared);
  if (space.f_bavail * space.f_frsize < spared + bytes) throw_system_error(ENOSPC);
}

void ChunkLog::add(std::span<const Chunk> chunks, int64_t limit) {
  if (files_.refusal != 0) throw_system_error(files_.refusal);
  std::vector<IndexRecord> records;
  int64_t bytes = 0;
  for (const auto& [key, own, aligned] : chunks) {
    records.push_back({key, 0, std::ssize(own), chunk_checksum(own), this_boot()});
    bytes += std::ssize(own);
  }
  require_free_space(bytes);

  const int64_t refusals = refusals_;
  const std::scoped_lock lock(tail_mutex_);
  // Those that queued behind a thread that waited in vain do not each wait again.
  if (refusals != refusals_) return;
  std::optional<FileLock> other_processes;
  try {
    other_processes.emplace(files_.index);
  } catch (const std::system_error&) {
    refusals_++;
    throw;
  }
  read_new_records();
  if (damaged_) return;
  // Bytes are never written over, not even those that no record names.
  int64_t end = size_of(files_.data);
  int64_t kept = 0;
  for (size_t i = 0; i < chunks.size(); i++) {
    IndexRecord record = records[i];
    if (find(record.key)) continue;
    record.offset = round_up(end, chunks[i].aligned ? kBlock : kCacheLine);
    if (record.offset + record.count + index_bytes_ + (kept + 1) * kRecordBytes > limit) break;
    files_.data.write(record.offset, chunks[i].bytes);
    end = record.offset + record.count;
    records[kept++] = record.sealed();
  }
  records.resize(kept);
  files_.index.write(index_bytes_, std::as_bytes(std::span(records)));
  enter(records);
  data_bytes_ = end;
}

std::shared_ptr<const MappedFile> ChunkLog::mapping() {
  {
    const std::shared_lock lock(mutex_);
    if (mapping_ && mapping_->size() >= data_bytes_) return mapping_;
  }
  try {
    auto larger = std::make_shared<MappedFile>(files_.data.get(), 2 * data_bytes_ + (64 << 20));
    const std::scoped_lock lock(mutex_);
    return mapping_ = std::move(larger);
  } catch (const DataError&) {
    return nullptr;
  }
}

// A mapping would fetch them from the disk page by page. Asking costs as much as a short copy, so
// a few stand for all.
bool ChunkLog::seem_at_hand(std::span<const Range> ranges) const {
  constexpr size_t kMostAsked = 8;
  const bool has_long =
      std::ranges::any_of(ranges, [](const Range& one) { return one.count > kLongCopy; });
  if (has_long && data_bytes_ > memory_limit() / 2) return false;
  for (size_t i = 0; i < ranges.size(); i += (ranges.size() - 1) / kMostAsked + 1) {
    const auto answer = files_.data.is_cached(ranges[i].offset + ranges[i].count / 2);
    if (!answer.value_or(!has_long)) return false;
  }
  return true;
}

bool ChunkLog::read(std::span<const Range> ranges, bool may_map, Purpose purpose) {
  if (damaged_) return false;
  const bool is_mapped = may_map && MappedFile::is_guarded() && seem_at_hand(ranges);
  const auto memory = is_mapped ? mapping() : nullptr;
  try {
    if (!memory) {
      files_.data.read_ranges(ranges);
      return true;
    }
    const int64_t needed = data_bytes_;
    memory->read_ranges(ranges, purpose);
    // The lost end of a file's last page reads as zeros.
    if (size_of(files_.data) >= needed) return true;
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): the source has the bytes too.
  }
  give_up();
  return false;
}

}  // namespace sampletrack
