#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <exception>
#include <system_error>
#include <utility>

#include "base/interrupt.h"

namespace sampletrack {

struct ThreadPool::Loop {
  const std::function<void(int64_t)>& task;
  int64_t count;
  int64_t claimed = 0;
  int64_t finished = 0;
  int64_t first_failed = INT64_MAX;
  std::exception_ptr error{};
  std::condition_variable done{};
};

ThreadPool::ThreadPool(int threads, const std::function<void()>& prepare) : size_(threads) {
  try {
    for (int i = 0; i < threads; i++) {
      threads_.emplace_back([this, prepare] {
        prepare();
        work();
      });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (auto& thread : threads_) thread.join();
}

void ThreadPool::resize(int threads) {
  const std::scoped_lock lock(mutex_);
  may_grow_ = true;
  if (size_.exchange(threads) < threads) wake_.notify_one();
}

bool ThreadPool::has_spare_thread() {
  const std::scoped_lock lock(mutex_);
  return busy_ + std::ssize(jobs_) < size_;
}

// On one of the pool's threads, under the lock.
void ThreadPool::grow() {
  try {
    while (may_grow_ && !stopping_ && std::ssize(threads_) < size_) {
      threads_.emplace_back([this] { work(); });
    }
  } catch (const std::system_error&) {  // The system allows no more.
    size_ = static_cast<int>(threads_.size());
  }
}

void ThreadPool::submit(std::function<void()> job) {
  {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
  }
  wake_.notify_one();
}

void ThreadPool::drop_waiting_jobs() {
  const std::scoped_lock lock(mutex_);
  jobs_.clear();
}

void ThreadPool::work() {
  pthread_setname_np(pthread_self(), "sampletrack");
  const InterruptScope ends_with_the_pool([this] {
    if (stopping_) throw std::runtime_error("reading has been stopped");
  });
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    grow();
    if (busy_ >= size_ || (jobs_.empty() && loops_.empty())) {
      wake_.wait(lock);
      continue;
    }
    // Each passes the call on, since waking hundreds for every loop would cost more than it does.
    if (++busy_ < size_ && (jobs_.size() > 1 || !loops_.empty())) wake_.notify_one();
    // A batch of its own comes first: threads that share one wait for each other at its end.
    if (!jobs_.empty()) {
      auto job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
    } else {
      run_one(*loops_.front(), lock);
    }
    busy_--;
  }
}

void ThreadPool::run_one(Loop& loop, std::unique_lock<std::mutex>& lock) {
  const int64_t index = loop.claimed++;
  if (loop.claimed == loop.count) std::erase(loops_, &loop);
  if (index < loop.first_failed) {
    lock.unlock();
    std::exception_ptr error;
    try {
      loop.task(index);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error && index < loop.first_failed) {
      loop.first_failed = index;
      loop.error = std::move(error);
    }
  }
  if (++loop.finished == loop.count) loop.done.notify_one();
}

void ThreadPool::parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  if (count == 1) task(0);
  if (count <= 1) return;
  Loop loop{task, count};
  std::unique_lock lock(mutex_);
  loops_.push_back(&loop);
  constexpr int64_t kFirstWoken = 8;
  const int64_t woken = std::min({kFirstWoken, count - 1, int64_t{size_ - busy_}});
  for (int64_t i = 0; i < woken; i++) wake_.notify_one();
  while (loop.claimed < count) run_one(loop, lock);
  loop.done.wait(lock, [&loop] { return loop.finished == loop.count; });
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace sampletrack
