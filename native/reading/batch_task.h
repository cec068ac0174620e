// One batch while it is being read: what the fast path and the general path share.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "dataset/dataset.h"
#include "reading/bad_pictures.h"
#include "reading/batch.h"
#include "reading/pace.h"
#include "reading/patches.h"

namespace sampletrack {

struct BatchOptions {
  bool mask_errors = false;
  // The fields that regions or patches apply to. Empty when there are none.
  std::vector<int> cut_fields;
  std::vector<float> fill_values{0};  // one for all fields, or one for each
  std::optional<CropOptions> crop = std::nullopt;
  // For the GPU: samples of this many bytes or more are left in their files. At 0, all are.
  std::optional<int64_t> defer_from;
  // But while cuFile is not in use, none is in a column of up to this size.
  int64_t most_host_bytes = 0;
  int64_t random_count = 0;  // for each sample

  float fill_value(size_t field) const { return fill_values[fill_values.size() == 1 ? 0 : field]; }
};

// Gives a column's memory, or null to leave that to the reader.
using Lender = std::function<Buffer(int64_t bytes)>;

inline bool is_remote(const Field& field) {
  return std::ranges::any_of(
      field.pieces(), [](const auto& piece) { return piece.source->context.store.is_remote(); });
}

// What is kept about a field from one batch to the next.
struct FieldState {
  FieldState(const Field& source, bool cut, const BatchOptions& options)
      : source(source),
        usual_bytes(source.exemplar().view.bytes()),
        cut(cut),
        checks_pictures(!cut && may_hold_pictures(source)),
        usually_deferred(options.defer_from && usual_bytes >= *options.defer_from &&
                         (*options.defer_from == 0 || !is_remote(source))) {}

  Buffer take_buffer(int64_t bytes) {
    Buffer lent = lender ? lender(bytes) : nullptr;
    return lent ? std::move(lent) : buffers.take(bytes);
  }

  const Field& source;
  int64_t usual_bytes;
  bool cut;
  bool checks_pictures;
  bool usually_deferred;
  BufferPool buffers;
  Lender lender;
  std::vector<std::byte> padding;  // one element, if the samples are to be padded to one shape
};

struct BatchTask {
  const Dataset& dataset;
  const BatchOptions& options;
  std::deque<FieldState>& fields;
  const Schedule& schedule;            // of the step, which also names the stand-ins
  const std::vector<Region>& regions;  // one for all slots, or one for each
  ThreadPool& pool;
  Gait gait;
  bool deferred_use_cache;  // if not, they bypass the page cache and must not be prefetched
  Batch batch;
  std::vector<bool> data_prefetched = std::vector<bool>(fields.size());
  HeldFiles files{dataset.access().caching};  // empty unless the gait holds them
  Effort effort = {};
  std::mutex effort_mutex = {};

  int64_t size() const { return std::ssize(batch.step.indices); }
  std::span<const int64_t> indices(int64_t first, int64_t last) const {
    return std::span(batch.step.indices).subspan(first, last - first);
  }

  // Of a column of samples like the exemplar.
  int64_t usual_bytes(size_t field) const {
    return std::min(fields[field].usual_bytes, INT64_MAX / size()) * size();
  }

  // Whether the large samples of a column of that size are left in their files.
  bool defers(int64_t bytes) const {
    return options.defer_from &&
           (!deferred_use_cache || (!gait.wide && bytes > options.most_host_bytes));
  }

  // Calls work(first, last) for runs of slots, each long enough to outweigh its hand-over.
  template <typename Work>
  void for_each_run(size_t field, const Work& work) {
    constexpr int64_t kRunBytes = 1 << 20;
    // A run checks each of its files once, so those that nobody waits to share are longer.
    const int64_t bytes = gait.prefetches || pool.has_spare_thread() ? kRunBytes : 8 * kRunBytes;
    in_runs(size(), bytes / (fields[field].usual_bytes + 1), work);
  }

  // Opens the files of which ranges are expected, and starts fetching those.
  void prefetch() {
    for_each_file([this](int64_t file) { files.prefetch(file, !gait.wide); });
  }

  // Closing can take a round trip too. Returns the memory that the files had taken.
  int64_t close_files() {
    std::atomic<int64_t> bytes = 0;
    for_each_file([&](int64_t file) { bytes += files.close(file); });
    return bytes;
  }

  HeldFiles::Scope holding() { return HeldFiles::Scope(gait.holds_files ? &files : nullptr); }

 private:
  template <typename Work>
  void for_each_file(const Work& work) {
    in_runs(files.count(), INT64_MAX, [&work](int64_t first, int64_t last) {
      for (int64_t file = first; file < last; file++) work(file);
    });
  }

  template <typename Work>
  void in_runs(int64_t count, int64_t longest, const Work& work) {
    if (count == 0) return;
    const int64_t sharers = gait.wide || pool.has_spare_thread() ? gait.threads : 1;
    const int64_t pitch = std::clamp<int64_t>(longest, 1, (count - 1) / sharers + 1);
    pool.parallel_for((count + pitch - 1) / pitch, [&](int64_t run) {
      const auto scope = holding();
      const UsageMeter meter;
      work(run * pitch, std::min(count, (run + 1) * pitch));
      const Usage usage = meter.so_far();
      const std::scoped_lock lock(effort_mutex);
      effort.usage += usage;
    });
  }
};

}  // namespace sampletrack
