// A thread that has many attempts under way at once.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "storage/local/descriptor.h"
#include "storage/remote/shortcut/attempt.h"

namespace sampletrack {

class Transfers {
 public:
  using Clock = std::chrono::steady_clock;
  // It is called on that thread for each errand that is still wanted, with no answer if it failed.
  using Outcome = std::function<void(const Errand&, std::optional<Answer>)>;

  // `most` are under way at once, and `most_large` of those are large.
  Transfers(const Libcurl& curl, Bodies& bodies, int most, int most_large, Outcome outcome);
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  // False if the thread has had to end.
  bool add(Errand errand);
  // Until then, all of them fail after a second of silence, whatever their permits say.
  void hurry(Clock::time_point until);

 private:
  struct Running {
    Running(const Libcurl& curl, Errand given, Bodies& bodies)
        : errand(std::move(given)), attempt(curl, errand, bodies) {}
    Errand errand;
    Attempt attempt;
  };

  void run();
  void run_until_stopped();
  std::span<const epoll_event> wait(std::span<epoll_event> room) const;
  void advance(std::span<const epoll_event> events);
  void report();
  Clock::time_point closing_time() const;
  void open();
  void close();
  std::optional<Errand> next();
  void start(Errand errand);
  void finish(void* easy, bool is_whole);
  void fail_queued();
  int watch(int socket, int what) const;

  const Libcurl& curl_;
  Bodies& bodies_;
  const int most_;
  const int most_large_;
  const Outcome outcome_;
  const Descriptor events_;
  const Descriptor bell_;

  std::mutex mutex_;
  std::array<std::deque<Errand>, 2> queued_;  // the small, and the large
  std::atomic<bool> is_stopping_ = false;
  std::atomic<Clock::time_point> hurried_until_{};

  // The thread's own.
  void* multi_ = nullptr;
  std::map<void*, std::unique_ptr<Running>> running_;
  int large_ = 0;
  std::vector<std::pair<Errand, std::optional<Answer>>> ended_;
  Clock::time_point due_ = Clock::time_point::max();  // when libcurl wants to be called
  Clock::time_point heard_at_;
  std::thread thread_;
};

}  // namespace sampletrack
