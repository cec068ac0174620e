#include "reading/open_blocks.h"

#include <algorithm>
#include <utility>

#include "base/finally.h"
#include "dataset/block_cuts.h"
#include "storage/limits.h"

namespace sampletrack {
namespace {

Wide time_of(const Schedule& schedule, Cursor cursor) {
  return static_cast<Wide>(cursor.epoch) * schedule.length() + cursor.position;
}

// A fetch from a bucket only starts its requests, but one into a cache or from a disk waits.
int fetching_threads(const Dataset& dataset) {
  if (dataset.access().cache) return 32;
  return dataset.access().holds_direct ? 8 : 4;
}

// Each block that is fetched ahead needs fresh pages, and a local disk is kept busy by a few.
int64_t usual_bytes_ahead(const Dataset& dataset) {
  const bool is_direct = dataset.access().holds_direct && !is_remote(dataset.field(0));
  return std::min<int64_t>((is_direct ? 64 : 256) << 20, memory_limit() / 8);
}

}  // namespace

OpenBlocks::OpenBlocks(const Dataset& dataset, const BatchReader& batches)
    : dataset_(dataset),
      batches_(batches),
      most_bytes_ahead_(static_cast<int64_t>(
          bytes_from_environment("SAMPLETRACK_READ_AHEAD", usual_bytes_ahead(dataset)))),
      fetchers_(fetching_threads(dataset)) {}

std::vector<OpenBlocks::Fetch> OpenBlocks::prepare(const Schedule& schedule, Cursor cursor) {
  constexpr int64_t kFewestBytesAhead = 8 * kBlockBytes;
  constexpr size_t kMostAhead = 1024;
  if (steps_prepared_++ == 0) walked_ = cursor;
  runs_on_ |= cursor.position == 0 && !open_.empty() && open_.rbegin()->first > now_ &&
              steps_walked_ < steps_prepared_;
  if (steps_walked_ < steps_prepared_) walk_one_step(schedule);
  now_ = time_of(schedule, schedule.after(cursor));
  for (; !ahead_.empty() && ahead_.front().first < now_; ahead_.pop_front()) {
    bytes_ahead_ -= ahead_.front().bytes;
    due_.push_back(std::move(ahead_.front()));
  }
  // It looks further ahead as a run goes on, so that a glance at a batch fetches little. An epoch's
  // end may be the run's, and the next one opens all its blocks at once.
  const bool crosses = runs_on_ || schedule.options().last_batch == LastBatch::kFill;
  const int64_t room =
      std::min(most_bytes_ahead_, std::max(kFewestBytesAhead, open_bytes_ - bytes_ahead_));
  while (bytes_ahead_ < room && ahead_.size() < kMostAhead && steps_walked_ < 2 * steps_prepared_ &&
         (crosses || walked_.epoch == cursor.epoch)) {
    walk_one_step(schedule);
  }
  std::vector<Fetch> fetches;
  std::erase_if(due_, [&](const Coming& one) {
    if (one.fetch.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      fetches.push_back(one.fetch);
      return false;
    }
    // A short block may be over by now, and the next ones will be like it.
    const Wide end = std::max(one.end, now_) + 8 * schedule.global_batch_size();
    if (!one.fetch.get()) outside_until_ = std::max(outside_until_, end);
    return true;
  });
  return fetches;
}

void OpenBlocks::walk_one_step(const Schedule& schedule) {
  const BlockSelection& order = *schedule.selection().by_blocks();
  const int64_t shards = schedule.options().num_shards;
  const Wide start = time_of(schedule, walked_);
  // After an epoch that ends in mid-round, the shard has other lanes of a mixture.
  const auto phase = static_cast<int64_t>(start % shards);
  if (std::exchange(phase_, phase) != phase) {
    open_until_.clear();
    while (!open_.empty() && open_.rbegin()->first > start) {
      auto node = open_.extract(std::prev(open_.end()));
      node.key() = start;
      open_.insert(std::move(node));
    }
  }
  const Wide epoch_start = start - walked_.position;
  for (const int64_t position : schedule.positions(walked_)) {
    const Wide time = epoch_start + position;
    Wide& until = open_until_[order.stream_at(time)];
    if (time >= until) until = open(schedule, time, shards);
  }
  walked_ = schedule.after(walked_);
  steps_walked_++;
}

Wide OpenBlocks::open(const Schedule& schedule, Wide time, int64_t stride) {
  const BlockSelection::Block block = schedule.selection().by_blocks()->block_at(time);
  const int64_t bytes = block_bytes(dataset_, block.lowest_index, block.highest_index + 1);
  if (bytes == 0) {  // Its batch asks for it.
    outside_until_ = std::max(outside_until_, block.end + schedule.global_batch_size());
    return block.end;
  }
  const auto holds = std::make_shared<Holds>();
  auto fetched = fetchers_.submit_for_result([=, this, wanted = std::weak_ptr(holds)] {
    const auto own = wanted.lock();
    try {
      return own &&
             fetch(schedule.selection().by_blocks()->samples_from(time, stride), bytes, *own);
    } catch (const std::exception&) {
      return false;  // The batch that needs it meets that again, and names its sample.
    }
  });
  open_.emplace(block.end, Open{bytes, holds});
  ahead_.push_back({time, block.end, bytes, fetched.share()});
  open_bytes_ += bytes;
  bytes_ahead_ += bytes;
  return block.end;
}

bool OpenBlocks::fetch(std::span<const int64_t> indices, int64_t block_bytes, Holds& holds) const {
  // A request costs about as much as this many bytes do.
  constexpr int64_t kLargestGap = 256 << 10;
  if (indices.empty()) return true;
  BlockFetch block;
  const Finally keep([&] { holds = std::move(block.holds); });
  bool is_whole = true;
  for (size_t f = 0; f < dataset_.field_count(); f++) {
    is_whole &= dataset_.field(f).hold(indices, batches_.use_of(f), block);
  }
  block.wanted.for_each_expected(
      [&](const Store& store, const char* name, std::span<const Range> own) {
        std::vector<Range> ranges = merged(own, INT64_MAX, kLargestGap);
        int64_t bytes = 0;
        for (const Range& range : ranges) bytes += range.count;
        if (bytes > block_bytes) ranges = merged(own, INT64_MAX, kSmallGap);
        is_whole &= block.holds.emplace_back(store.hold(name, ranges)) != nullptr;
      });
  return is_whole;
}

void OpenBlocks::drop_before(const Schedule& schedule, Cursor cursor) {
  const Wide time = time_of(schedule, cursor);
  for (; !open_.empty() && open_.begin()->first <= time; open_.erase(open_.begin())) {
    open_bytes_ -= open_.begin()->second.bytes;
  }
}

void OpenBlocks::clear() {
  fetchers_.drop_waiting_jobs();
  open_until_.clear();
  open_.clear();
  ahead_.clear();
  due_.clear();
  outside_until_ = now_ = 0;
  runs_on_ = false;
  steps_prepared_ = steps_walked_ = open_bytes_ = bytes_ahead_ = 0;
}

}  // namespace sampletrack
