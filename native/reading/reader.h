// A shard's stream of batches: everything that the operators and st.Reader share.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "listing/dataset_spec.h"
#include "order/checkpoint.h"
#include "reading/batch_reader.h"
#include "reading/mask_log.h"
#include "reading/open_blocks.h"

namespace sampletrack {

// What the user said, or left for the iterator to settle.
struct Intent {
  bool gave_shards = false;
  bool gave_padding = false;
  bool gave_blocks = false;
  bool returns_valid = false;
  bool independent = false;
  // DALI's readers ignore `seed` beside shuffle_after_epoch, so it may well differ between shards.
  bool seed_in_doubt = false;
};

// What a ReaderSpec comes to.
struct ReaderOptions {
  DatasetSpec data;
  AccessOptions access;
  ScheduleOptions schedule;
  Intent intent;
  std::optional<std::string_view> subset;  // as text_of_runs() gives it
  std::optional<int64_t> mask_size;        // if the subset was given as a mask
  std::optional<int64_t> open_blocks;      // for the block order; 0 for the usual number
  BatchOptions batch;
  std::optional<Region> region;  // the same for every sample
  bool per_sample_regions = false;
  int threads = 1;
  int read_ahead = 2;  // batches
  // In place of what is measured for each batch, so that a test's paths do not depend on timing.
  std::optional<Usage> assumed_usage;
};

class Reader {
 public:
  explicit Reader(const ReaderOptions& options);

  const Dataset& dataset() const { return dataset_; }
  BatchReader& batch_reader() { return batch_reader_; }

  bool is_own_process() const { return ::getpid() == process_; }
  // Throws in a forked child, which would wait for ever for threads that it does not have.
  void require_own_process() const;

  // This shard's schedule over all samples or the subset, or over another selection.
  Schedule schedule(std::shared_ptr<const Selection> selection = nullptr) const;

  // An iterator calls these before the first batch.
  const Intent& intent() const { return intent_; }
  void set_last_batch(LastBatch last_batch);
  // Has a field's samples padded to each batch's largest shape. Those for a GPU are left alone.
  void pad_with(size_t field, std::span<const std::byte> element);
  // Says that the shards' seeds are being compared. A seed that is in doubt is an error otherwise.
  void vouch_for_seed() { intent_.seed_in_doubt = false; }

  // `stage` is given each batch as soon as it has been read, in order, on a thread that shares the
  // process's descriptors. Setting it drops what was read ahead, and waits for the last one.
  void set_last_stage(std::function<void(Batch&)> stage);

  // Whether next() would return without waiting, or does so within `patience`.
  bool is_ready(std::chrono::milliseconds patience);

  // `regions` is for per-sample regions, which rule out reading ahead.
  Batch next(std::vector<Region> regions = {});

  // Says that the batch has reached its output, in its final form.
  void deliver(Batch& batch);
  // The part of that which tells the user of masked samples. It does so once.
  void report_masked(Batch& batch);

  // Drops what was read ahead. The next batch is the one at `cursor`.
  void seek(const Schedule& schedule, Cursor cursor);

  Checkpoint checkpoint() const;
  void restore(const Checkpoint& saved);

  // From now on each delivered step is kept for take_step(), so that the iterator knows a batch's
  // samples whatever the graph returns. False if batches have been read or are being kept already.
  bool keep_steps();
  std::optional<KeptStep> take_step();

  // By field, of the batches that next() has returned.
  std::vector<PathCounts> path_counts() const;

 private:
  // A forked child has no threads to guard against, and may have been born with it held.
  std::unique_lock<std::mutex> locked() const;
  void note_start();
  void warn_if_groups_mingle(const BlockSelection& mixture) const;
  // Starts batches until `extra` more than the usual number are under way.
  void read_ahead(int64_t extra);
  void start_batch(std::vector<Region> regions);
  bool may_read_ahead() const;
  void drop_ahead();
  void count_paths(const Batch& batch);

  const pid_t process_ = ::getpid();
  Dataset dataset_;
  BatchReader batch_reader_;
  ScheduleOptions schedule_options_;
  const std::string blocks_identity_;
  Intent intent_;
  const std::vector<Region> fixed_regions_;
  const int threads_;
  const int64_t read_ahead_;
  const std::optional<Usage> assumed_usage_;
  Pace pace_;

  mutable std::mutex mutex_;
  Schedule schedule_;
  Cursor cursor_;   // after the batches handed out
  Cursor planned_;  // after those being read ahead
  std::deque<std::future<Batch>> ahead_;
  bool started_ = false;
  mutable std::atomic<bool> has_warned_ = false;
  bool keeps_steps_ = false;
  std::deque<KeptStep> steps_;
  MaskLog mask_log_;
  std::vector<PathCounts> path_counts_;
  std::function<void(Batch&)> last_stage_;
  std::unique_ptr<OpenBlocks> open_blocks_;

  // Last, so that their threads stop before anything they use is destroyed. Those of the first
  // each have their own descriptors, which is quickest for small files that are at hand.
  ThreadPool apart_;
  ThreadPool sharing_;
  std::unique_ptr<ThreadPool> finishing_;  // for the last stage
};

// DALI gives Python no handle on an operator, but Pipeline.reader_meta(name) calls that operator
// on the caller's thread. The operator announces its reader there, and Python then claims it.
void announce_reader(const std::shared_ptr<Reader>& reader);
std::shared_ptr<Reader> claim_reader();

}  // namespace sampletrack
