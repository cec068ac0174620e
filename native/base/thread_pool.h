// Threads that read whole batches ahead, and help with each other's when none is waiting.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace sampletrack {

class ThreadPool {
 public:
  // Each thread runs `prepare` first.
  explicit ThreadPool(int threads, const std::function<void()>& prepare = [] {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  // Drops the jobs that have not started. In the others, allow_interrupt() throws.
  ~ThreadPool();

  // How many threads work at once.
  int size() const { return size_; }
  // Whether one would have nothing to do but help with a loop that began now.
  bool has_spare_thread();
  // Further threads are started by those that there are, and so inherit what `prepare` did.
  void resize(int threads);

  // `job` must not throw.
  void submit(std::function<void()> job);
  template <typename Job>
  auto submit_for_result(Job job) {
    const auto task = std::make_shared<std::packaged_task<decltype(job())()>>(std::move(job));
    auto result = task->get_future();
    submit([task] { (*task)(); });
    return result;
  }
  void drop_waiting_jobs();

  // Runs task(0) to task(count - 1) on the calling thread and any idle ones. If some throw, it
  // rethrows the lowest-numbered one's error, so that errors do not depend on timing.
  void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

 private:
  struct Loop;

  void work();
  void stop();
  void grow();
  void run_one(Loop& loop, std::unique_lock<std::mutex>& lock);

  std::atomic<int> size_;
  int busy_ = 0;
  bool may_grow_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> jobs_;
  std::vector<Loop*> loops_;  // those with unclaimed tasks, oldest first
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace sampletrack
