// Fetches ranges in this process with libcurl, which costs less than through the child process.
//
// It decides nothing. The child permits a bucket once it has read from it, and says how. It also
// gets every query that fails here, so retries, time limits and the words for faults are its alone.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "storage/remote/shortcut/transfers.h"

namespace sampletrack {

class Shortcut {
 public:
  class Client {
   public:
    virtual void settle(int64_t id, Answer answer) = 0;
    // To the child.
    virtual void send(int64_t id, const Query& query) = 0;

   protected:
    ~Client() = default;
  };

  Shortcut(Client& client, Bodies& bodies) : client_(client), bodies_(bodies) {}

  void permit(const std::string& bucket, std::string_view text);
  // At Ctrl-C and at exit, a silent server is soon left to the child, which then gives up on it.
  void hurry();
  // If true, the client gets the query back or its answer, unless `wanted` expires first.
  bool take(int64_t id, const Query& query, std::weak_ptr<void> wanted);

 private:
  using Clock = Transfers::Clock;
  struct Bucket {
    std::shared_ptr<const Permit> permit;
    Clock::time_point permitted_at;
    Clock::time_point asked_at;  // for a newer permit
    Clock::time_point paused_until;
    Clock::duration pause{};  // it doubles while nothing succeeds
  };

  void start_threads(const Libcurl& curl);
  void conclude(const Errand& errand, std::optional<Answer> answer);

  Client& client_;
  Bodies& bodies_;
  std::mutex mutex_;
  std::map<std::string, Bucket, std::less<>> buckets_;
  size_t taken_ = 0;
  Clock::time_point hurried_until_;
  std::vector<std::unique_ptr<Transfers>> threads_;
};

}  // namespace sampletrack
