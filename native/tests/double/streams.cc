#include "double/streams.h"

#include <algorithm>
#include <utility>

namespace gpu_double {
namespace {

// Above CUDA's own special handles, and below those that the machine gives out.
constexpr uintptr_t kFirstDefault = 0x100;
constexpr uintptr_t kLastDefault = 0x1FF;

void merge(Clock& into, const Clock& other) {
  for (const auto& [stream, position] : other) into[stream] = std::max(into[stream], position);
}

bool conflict(const Work& a, const Work& b) {
  return a.writes.overlaps(b.writes) || a.writes.overlaps(b.reads) || a.reads.overlaps(b.writes);
}

}  // namespace

void Streams::create(uintptr_t stream, int device, bool blocking) {
  queues_.emplace(stream, Queue{.device = device, .blocking = blocking});
}

void Streams::destroy(uintptr_t stream) {
  wait(record(stream));
  queues_.erase(stream);
}

uintptr_t Streams::default_of(int device) {
  create(kFirstDefault + device, device, true);
  return kFirstDefault + device;
}

int Streams::device_of(uintptr_t stream) const {
  const auto found = queues_.find(stream);
  return found == queues_.end() ? -1 : found->second.device;
}

size_t Streams::created() const {
  return std::distance(queues_.upper_bound(kLastDefault), queues_.end());
}

Clock Streams::next_after(uintptr_t stream) {
  Queue& queue = queues_.at(stream);
  for (const auto& [handle, other] : queues_) {
    const bool linked = queue.blocking && other.blocking && queue.device == other.device &&
                        std::min(stream, handle) <= kLastDefault;
    if (!linked || other.work.empty()) continue;
    merge(queue.follows, other.work.back().after);
    merge(queue.follows, {{handle, other.end()}});
  }
  std::erase_if(queue.follows,
                [&](const auto& entry) { return entry.first == stream || has_passed({entry}); });
  return queue.follows;
}

bool Streams::add(uintptr_t stream, Work work) {
  work.after = next_after(stream);
  bool ordered = true;
  for (const auto& [handle, other] : queues_) {
    if (handle == stream) continue;
    const auto known = work.after.find(handle);
    const int64_t before = known == work.after.end() ? 0 : known->second - other.finished;
    ordered = ordered && std::none_of(other.work.begin() + before, other.work.end(),
                                      [&](const Work& item) { return conflict(work, item); });
  }
  Queue& queue = queues_.at(stream);
  queue.last_used = ++items_;
  if (work.writes.size > 0) pending_copies_++;
  queue.work.push_back(std::move(work));
  return ordered;
}

void Streams::follow(uintptr_t stream, const Clock& clock) {
  merge(queues_.at(stream).follows, clock);
}

Clock Streams::record(uintptr_t stream) {
  Clock clock = next_after(stream);
  clock[stream] = queues_.at(stream).end();
  return clock;
}

bool Streams::has_passed(const Clock& clock) const {
  return std::ranges::all_of(clock, [this](const auto& entry) {
    const auto queue = queues_.find(entry.first);
    return queue == queues_.end() || queue->second.finished >= entry.second;
  });
}

// One step towards finishing the stream's first item. Anything may change while a callback runs.
void Streams::advance(uintptr_t stream) {
  Queue& queue = queues_.at(stream);
  if (queue.in_callback) return callback_ended_.wait(mutex_);
  const Work& work = queue.work.front();
  if (!has_passed(work.after)) return wait(Clock(work.after));
  if (work.run && queue.computed == queue.finished) work.run();
  if (work.callback) {
    queue.in_callback = true;
    mutex_.unlock();
    work.callback();
    mutex_.lock();
    queue.in_callback = false;
    callback_ended_.notify_all();
  }
  if (work.writes.size > 0) pending_copies_--;
  queue.work.pop_front();
  queue.computed = std::max(queue.computed, ++queue.finished);
}

void Streams::wait(const Clock& clock) {
  for (const auto& entry : clock) {
    while (!has_passed({entry})) advance(entry.first);
  }
}

void Streams::wait_for_device(int device) {
  std::multimap<int64_t, Clock, std::greater<>> ends;
  for (const auto& [handle, queue] : queues_) {
    if (queue.device == device) ends.emplace(queue.last_used, record(handle));
  }
  for (const auto& [age, clock] : ends) wait(clock);
}

void Streams::look_ahead(const Clock& clock) {
  for (const auto& [stream, position] : clock) {
    const auto found = queues_.find(stream);
    if (found == queues_.end()) continue;
    for (Queue& queue = found->second; queue.computed < position; queue.computed++) {
      const Work& work = queue.work[queue.computed - queue.finished];
      look_ahead(work.after);
      if (work.run) work.run();
    }
  }
}

bool Streams::touches(Range range) const {
  return std::ranges::any_of(queues_, [range](const auto& entry) {
    return std::ranges::any_of(entry.second.work, [range](const Work& work) {
      return work.reads.overlaps(range) || work.writes.overlaps(range);
    });
  });
}

}  // namespace gpu_double
