// Streams whose work is held back until somebody waits for it.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

namespace gpu_double {

// For each stream, how many of its items come first.
using Clock = std::map<uintptr_t, int64_t>;

struct Range {
  const char* start = nullptr;
  size_t size = 0;

  bool overlaps(Range other) const {
    return start < other.start + other.size && other.start < start + size;
  }
};

struct Work {
  std::function<void()> run{};
  Range reads{};  // A kernel's are unknown, so its races show only as wrong results.
  Range writes{};
  std::function<void()> callback{};  // The host's own code, which may block.
  Clock after{};
};

// All calls need `mutex` to be held. Those that wait release it while a callback runs.
class Streams {
 public:
  explicit Streams(std::mutex& mutex) : mutex_(mutex) {}

  // A blocking stream and its device's default stream each wait for the other's earlier work.
  void create(uintptr_t stream, int device, bool blocking);
  void destroy(uintptr_t stream);
  uintptr_t default_of(int device);
  int device_of(uintptr_t stream) const;  // -1 if there is no such stream
  size_t created() const;

  // False if the work races with another stream's. It is queued all the same.
  bool add(uintptr_t stream, Work work);
  void follow(uintptr_t stream, const Clock& clock);
  Clock record(uintptr_t stream);

  bool has_passed(const Clock& clock) const;
  void wait(const Clock& clock);
  // Newest first, so that work which should have followed another stream's overtakes it.
  void wait_for_device(int device);

  // Computes the results up to `clock` while the work, as the host sees it, stays unfinished.
  void look_ahead(const Clock& clock);

  bool touches(Range range) const;
  int64_t pending_copies() const { return pending_copies_; }

 private:
  struct Queue {
    int device = 0;
    bool blocking = false;
    int64_t finished = 0;
    int64_t computed = 0;
    int64_t last_used = 0;
    bool in_callback = false;
    Clock follows{};
    std::deque<Work> work{};

    int64_t end() const { return finished + std::ssize(work); }
  };

  Clock next_after(uintptr_t stream);
  void advance(uintptr_t stream);

  std::mutex& mutex_;
  std::condition_variable_any callback_ended_;
  std::map<uintptr_t, Queue> queues_;
  int64_t items_ = 0;
  int64_t pending_copies_ = 0;
};

}  // namespace gpu_double
