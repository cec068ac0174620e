// Threads that read whole batches ahead, and help with each other's when none is waiting.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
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
  // Finishes the jobs that have started and drops the rest.
  ~ThreadPool();

  int size() const { return size_; }

  // `job` must not throw.
  void submit(std::function<void()> job);
  void drop_waiting_jobs();

  // Runs task(0) to task(count - 1) on the calling thread and any idle ones. If some throw, it
  // rethrows the lowest-numbered one's error, so that errors do not depend on timing.
  void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

 private:
  struct Loop;

  void work();
  void stop();
  void run_one(Loop& loop, std::unique_lock<std::mutex>& lock);

  int size_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> jobs_;
  std::vector<Loop*> loops_;  // those with unclaimed tasks, oldest first
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace sampletrack
