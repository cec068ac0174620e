// Each file's version when it was last read. A guess that the read checks costs less than asking.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <vector>

#include "storage/store.h"

namespace sampletrack {

// It keeps those that fit twelve bytes, as a local file's does. Two threads that race for one file
// can only make the guess a wrong one.
class SeenVersions {
 public:
  // Takes the memory, which files of one shape never need.
  void make_room(int64_t files) {
    std::call_once(made_, [&] { entries_ = std::vector<Entry>(files); });
  }

  void expect(int64_t file) const { __builtin_prefetch(&entries_[file], 1); }

  // It is forgotten until it has proved right again.
  std::optional<Version> take(int64_t file) {
    Entry& entry = entries_[file];
    const Tag tag{entry.tag[0].load(kRelaxed), entry.tag[1].load(kRelaxed)};
    const uint32_t size = entry.size.exchange(0, kRelaxed);
    if (size == 0) return std::nullopt;
    return Version{size, {reinterpret_cast<const char*>(tag.data()), sizeof(tag)}};
  }

  void keep(int64_t file, const Version& version) {
    Tag tag;
    if (version.tag.size() != sizeof(tag) || version.size > UINT32_MAX) return;
    std::memcpy(tag.data(), version.tag.data(), sizeof(tag));
    Entry& entry = entries_[file];
    for (size_t i = 0; i < tag.size(); i++) entry.tag[i].store(tag[i], kRelaxed);
    entry.size.store(static_cast<uint32_t>(version.size), kRelaxed);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  using Tag = std::array<uint32_t, 2>;
  struct Entry {
    std::atomic<uint32_t> size;
    std::array<std::atomic<uint32_t>, 2> tag;
  };

  std::once_flag made_;
  std::vector<Entry> entries_;
};

}  // namespace sampletrack
