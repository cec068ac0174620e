#include "reading/reader.h"

#include <utility>

#include "base/interrupt.h"
#include "base/notices.h"
#include "dataset/block_cuts.h"
#include "listing/resolve.h"

namespace sampletrack {
namespace {

thread_local std::weak_ptr<Reader> announced;

ScheduleOptions schedule_over(const Dataset& dataset, const ReaderOptions& options) {
  const int64_t size = dataset.size();
  if (options.mask_size.value_or(size) != size) {
    throw ArgumentError("subset is a mask of ", options.mask_size.value_or(0),
                        " entries, but the dataset has ", size, " samples");
  }
  ScheduleOptions schedule = options.schedule;
  if (options.subset)
    schedule.subset = std::make_shared<Subset>(runs_of_text(*options.subset), size);
  // Blocks of one sample each are shuffled best by the global order.
  if (auto edges = options.open_blocks ? block_edges(dataset) : std::vector<int64_t>();
      !edges.empty()) {
    const auto most = most_open_blocks(dataset);
    auto plan = std::make_shared<BlockPlan>(std::move(edges), schedule.subset.get(),
                                            options.open_blocks.value_or(0),
                                            most.value_or(kUsualOpenBlocks));
    plan->are_decoded = most.has_value();
    schedule.blocks = std::move(plan);
  }
  return schedule;
}

}  // namespace

void announce_reader(const std::shared_ptr<Reader>& reader) { announced = reader; }
std::shared_ptr<Reader> claim_reader() { return std::exchange(announced, {}).lock(); }

Reader::Reader(const ReaderOptions& options)
    : dataset_(open_dataset(options.data, options.access)),
      batch_reader_(dataset_, options.batch),
      schedule_options_(schedule_over(dataset_, options)),
      blocks_identity_(
          schedule_options_.blocks ? schedule_options_.blocks->identity(dataset_.size()) : ""),
      intent_(options.intent),
      fixed_regions_(options.region ? std::vector{*options.region} : std::vector<Region>()),
      threads_(options.threads),
      read_ahead_(options.per_sample_regions ? 0 : options.read_ahead),
      assumed_usage_(options.assumed_usage),
      pace_(options.threads, options.schedule.batch_size,
            options.access.cache || is_remote(dataset_.field(0)),
            !options.access.cache && is_remote(dataset_.field(0))),
      schedule_(schedule()),
      mask_log_(dataset_),
      path_counts_(dataset_.field_count()),
      open_blocks_(schedule_options_.blocks ? std::make_unique<OpenBlocks>(dataset_, batch_reader_)
                                            : nullptr),
      apart_(options.threads, [this] { dataset_.prepare_thread(); }),
      sharing_(1, [this] { dataset_.prepare_thread(); }) {}

void Reader::require_own_process() const {
  if (is_own_process()) return;
  throw std::runtime_error(
      "this pipeline or st.Reader was built before the process forked, and its threads do not "
      "survive a fork; create it in the process that reads it, and not under a DataLoader");
}

std::unique_lock<std::mutex> Reader::locked() const {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock && is_own_process()) lock.lock();
  return lock;
}

Schedule Reader::schedule(std::shared_ptr<const Selection> selection) const {
  const auto& blocks = schedule_options_.blocks;
  auto by_blocks = selection && blocks ? selection->over(*blocks) : nullptr;
  if (by_blocks) selection = std::move(by_blocks);
  if (selection && selection->by_blocks() != nullptr)
    warn_if_groups_mingle(*selection->by_blocks());
  return {dataset_.size(), schedule_options_, std::move(selection)};
}

void Reader::warn_if_groups_mingle(const BlockSelection& mixture) const {
  const BlockPlan& plan = *schedule_options_.blocks;
  const int64_t times = mixture.block_count() / plan.chosen->count();
  const bool is_dear = plan.are_decoded || is_remote(dataset_.field(0));
  if (times < 3 || !is_dear || dataset_.access().cache || has_warned_.exchange(true)) return;
  warn(concat("the mixture's groups share their blocks, so each block is read about ", times,
              " times in a pass; pass cache=, or save the data sorted by group"));
}

void Reader::set_last_batch(LastBatch last_batch) {
  const auto lock = locked();
  if (started_) return;
  ScheduleOptions options = schedule_options_;
  options.last_batch = last_batch;
  schedule_ = {dataset_.size(), options};
  schedule_options_ = std::move(options);
  planned_ = cursor_ = schedule_.settle(cursor_);
}

void Reader::pad_with(size_t field, std::span<const std::byte> element) {
  const auto lock = locked();
  if (!started_ && !last_stage_) batch_reader_.pad_with(field, element);
}

void Reader::note_start() {
  if (intent_.seed_in_doubt) {
    throw ArgumentError(
        "shards whose seeds differ (seed=12 + rank) would repeat and miss samples. Give every ",
        "shard the same seed, and write shuffle=True for shuffle_after_epoch=True, beside which ",
        "DALI's reader ignores seed and this one follows it");
  }
  started_ = true;
}

void Reader::set_last_stage(std::function<void(Batch&)> stage) {
  const auto lock = locked();
  drop_ahead();
  finishing_ = stage ? std::make_unique<ThreadPool>(1) : nullptr;
  last_stage_ = std::move(stage);
}

void Reader::start_batch(std::vector<Region> regions) {
  const Cursor cursor = std::exchange(planned_, schedule_.after(planned_));
  // Any other selection is left to the reading threads, since small rows take no longer to copy.
  std::optional<Step> step;
  if (schedule_.selection().keeps_place()) step = schedule_.step(cursor);
  std::vector<OpenBlocks::Fetch> fetches;
  Gait gait = pace_.gait();
  bool is_paced = true;
  if (schedule_.selection().by_blocks() != nullptr) {
    fetches = open_blocks_->prepare(schedule_, cursor);
    // Waiting for a block is no reason for more threads, nor for prefetching each sample.
    is_paced = !open_blocks_->have_been_in_memory();
    if (!is_paced) gait = {.prefetches = false, .holds_files = false, .threads = threads_};
  }
  ThreadPool& pool = gait.holds_files ? sharing_ : apart_;
  if (gait.holds_files) pool.resize(gait.threads);
  auto read = pool.submit_for_result([this, &pool, gait, is_paced, schedule = schedule_, cursor,
                                      fetches = std::move(fetches), step = std::move(step),
                                      regions = std::move(regions)]() mutable {
    for (const auto& fetch : fetches) wait_for(fetch);
    Effort effort;
    Batch batch =
        batch_reader_.read(schedule, step ? std::move(*step) : schedule.step(cursor),
                           regions.empty() ? fixed_regions_ : regions, pool, gait, effort);
    effort.usage = assumed_usage_.value_or(effort.usage);
    if (!is_paced) effort.usage = {};
    pace_.record(effort);
    return batch;
  });
  if (!finishing_) return ahead_.push_back(std::move(read));
  ahead_.push_back(finishing_->submit_for_result([this, read = std::move(read)]() mutable {
    wait_for(read);
    Batch batch = read.get();
    last_stage_(batch);
    return batch;
  }));
}

void Reader::read_ahead(int64_t extra) {
  if (read_ahead_ == 0) return;
  const int64_t depth = std::max(read_ahead_, pace_.gait().batches_ahead) + extra;
  while (std::ssize(ahead_) < depth && may_read_ahead()) start_batch({});
}

// An epoch's first batches open a block each for many samples, and the run may end before them.
bool Reader::may_read_ahead() const {
  const Selection& selection = schedule_.selection();
  return planned_.position > 0 ||
         (selection.knows_next_epoch() && selection.by_blocks() == nullptr);
}

bool Reader::is_ready(std::chrono::milliseconds patience) {
  const auto lock = locked();
  note_start();
  if (ahead_.empty()) start_batch({});
  // Waking the caller costs about as much as reading a small batch, so it is woken for several.
  constexpr int64_t kMostBytes = 8 << 20;
  const int64_t most = pace_.gait().prefetches ? 8 : 32;
  const int64_t small = std::min(most, kMostBytes / pace_.batch_bytes(kMostBytes));
  read_ahead(1);
  // Not into the next epoch, before which a program may rewrite its data.
  while (std::ssize(ahead_) < small && planned_.epoch == cursor_.epoch && cursor_.position > 0) {
    start_batch({});
  }
  if (small > read_ahead_ && patience.count() > 0) {
    ahead_[(ahead_.size() - 1) / 2].wait_for(std::chrono::milliseconds(1));
  }
  return ahead_.front().wait_for(patience) == std::future_status::ready;
}

Batch Reader::next(std::vector<Region> regions) {
  require_own_process();
  std::unique_lock lock(mutex_);
  note_start();
  if (ahead_.empty()) start_batch(std::move(regions));
  std::future<Batch> first = std::move(ahead_.front());
  ahead_.pop_front();
  read_ahead(0);
  lock.unlock();
  first.wait();
  lock.lock();
  try {
    Batch batch = first.get();
    cursor_ = batch.step.next;
    if (open_blocks_) open_blocks_->drop_before(schedule_, cursor_);
    count_paths(batch);
    return batch;
  } catch (...) {
    drop_ahead();
    throw;
  }
}

void Reader::count_paths(const Batch& batch) {
  for (size_t f = 0; f < path_counts_.size(); f++) {
    path_counts_[f].fast += batch.paths[f].fast;
    path_counts_[f].general += batch.paths[f].general;
    path_counts_[f].prefetched += batch.paths[f].prefetched;
  }
}

std::vector<PathCounts> Reader::path_counts() const {
  const auto lock = locked();
  return path_counts_;
}

void Reader::report_masked(Batch& batch) {
  const auto lock = locked();
  mask_log_.report(std::exchange(batch.masked, {}));
}

void Reader::deliver(Batch& batch) {
  report_masked(batch);
  const auto lock = locked();
  if (keeps_steps_) steps_.push_back({std::move(batch.step), std::move(batch.own_shapes)});
}

void Reader::drop_ahead() {
  apart_.drop_waiting_jobs();
  sharing_.drop_waiting_jobs();
  if (finishing_) finishing_->drop_waiting_jobs();
  ahead_.clear();
  if (open_blocks_) open_blocks_->clear();
  planned_ = cursor_;
}

void Reader::seek(const Schedule& schedule, Cursor cursor) {
  require_own_process();
  const auto lock = locked();
  cursor_ = schedule.settle(cursor);
  const auto own = schedule.selection().copy_for_reader();
  schedule_ = own ? this->schedule(own) : schedule;
  steps_.clear();
  drop_ahead();
}

Checkpoint Reader::checkpoint() const {
  const auto lock = locked();
  return {schedule_options_.shuffle ? schedule_options_.seed : Checkpoint::kNoShuffle,
          dataset_.size(),
          dataset_.fingerprint(),
          cursor_,
          schedule_options_.subset ? schedule_options_.subset->identity() : "",
          blocks_identity_};
}

void Reader::restore(const Checkpoint& saved) {
  if (const auto cause = saved.mismatch(checkpoint())) {
    throw ArgumentError("cannot resume from this checkpoint: ", *cause);
  }
  seek(schedule(), saved.cursor);
}

bool Reader::keep_steps() {
  const auto lock = locked();
  return !started_ && !std::exchange(keeps_steps_, true);
}

std::optional<KeptStep> Reader::take_step() {
  const auto lock = locked();
  if (steps_.empty()) return std::nullopt;
  KeptStep step = std::move(steps_.front());
  steps_.pop_front();
  return step;
}

}  // namespace sampletrack
