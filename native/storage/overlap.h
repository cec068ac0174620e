// Loops over files that hide the storage's latency, and cost nothing where it has none.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>

#include "base/interrupt.h"
#include "base/thread_pool.h"
#include "storage/usage.h"

namespace sampletrack {

// Whether other threads would have sped up these `calls`.
inline bool mostly_waits(const Usage& usage, int64_t calls) {
  constexpr double kShortestWait = 200e-6;
  return usage.waiting > std::max(usage.working, kShortestWait * static_cast<double>(calls));
}

// Calls use(i, make(i)) for each i below `count`, in order and on this thread, so that results and
// errors do not depend on timing. Once the calls mostly wait, `make` runs ahead on other threads.
template <typename Make, typename Use>
void for_each_overlapped(int64_t count, const Make& make, const Use& use) {
  constexpr int64_t kThreads = 32;
  int64_t done = 0;
  for (int64_t stretch = 1; done < count; stretch = std::min(2 * stretch, 2 * kThreads)) {
    const UsageMeter meter;
    for (const int64_t end = std::min(count, done + stretch); done < end; done++) {
      allow_interrupt();
      use(done, make(done));
    }
    if (mostly_waits(meter.so_far(), stretch)) break;
  }
  if (done == count) return;

  using Made = decltype(make(done));
  std::deque<std::future<Made>> ahead;
  ThreadPool pool(static_cast<int>(std::min(kThreads, count - done)));
  for (int64_t next = done; done < count; done++) {
    for (; next < std::min(count, done + 2 * kThreads); next++) {
      ahead.push_back(pool.submit_for_result([&make, next] { return make(next); }));
    }
    wait_for(ahead.front());
    use(done, ahead.front().get());
    ahead.pop_front();
  }
}

}  // namespace sampletrack
