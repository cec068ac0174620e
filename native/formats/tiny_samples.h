// Samples of a few bytes, such as labels, that have a file each. Asking for a file's version costs
// a third of opening and reading it, so their bytes are remembered under that.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/hash.h"
#include "storage/store.h"

namespace sampletrack {

// An entry is the bytes, and a hash of them and the version. So one that two threads have torn
// fits no version.
class TinySamples {
 public:
  static constexpr int64_t kMostBytes = 32;

  void make_room(int64_t files, int64_t bytes) {
    std::call_once(made_, [&] {
      bytes_ = bytes;
      width_ = 1 + (bytes + kWord - 1) / kWord;
      entries_ = std::vector<std::atomic<uint64_t>>(files * width_);
    });
  }

  void expect(int64_t file) const { __builtin_prefetch(&entries_[file * width_]); }

  bool recall(int64_t file, const Version& version, std::byte* out) const {
    Entry entry{};
    for (int64_t i = 0; i < width_; i++) entry[i] = entries_[file * width_ + i].load(kRelaxed);
    if (entry[0] != seal_of(entry, version)) return false;
    std::memcpy(out, &entry[1], bytes_);
    return true;
  }

  void keep(int64_t file, const Version& version, const std::byte* bytes) {
    if (!version.is_at_rest) return;
    Entry entry{};
    std::memcpy(&entry[1], bytes, bytes_);
    entry[0] = seal_of(entry, version);
    for (int64_t i = 0; i < width_; i++) entries_[file * width_ + i].store(entry[i], kRelaxed);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr int64_t kWord = sizeof(uint64_t);
  using Entry = std::array<uint64_t, 1 + kMostBytes / kWord>;

  uint64_t seal_of(const Entry& entry, const Version& version) const {
    Hash hash;
    hash.add(version.tag);
    hash.add(version.size);
    for (int64_t i = 1; i < width_; i++) hash.add(entry[i]);
    return hash.value();
  }

  std::once_flag made_;
  int64_t bytes_ = 0;
  int64_t width_ = 0;
  std::vector<std::atomic<uint64_t>> entries_;
};

}  // namespace sampletrack
