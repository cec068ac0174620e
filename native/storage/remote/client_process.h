// A child process that answers queries over a socket, many at a time.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "storage/local/descriptor.h"
#include "storage/remote/bodies.h"
#include "storage/remote/object_client.h"
#include "storage/remote/shortcut/shortcut.h"

namespace sampletrack {

class ClientProcess final : public std::enable_shared_from_this<ClientProcess>, Shortcut::Client {
 public:
  // Throws StoreError if it cannot be started.
  ClientProcess(const std::vector<std::string>& command,
                const std::vector<std::string>& environment);
  ClientProcess(const ClientProcess&) = delete;
  ClientProcess& operator=(const ClientProcess&) = delete;
  ~ClientProcess();

  bool has_ended() const { return ended_; }
  Pending ask(const Query& query);
  // For a query that gets no answer.
  void tell(Query::Kind kind, int64_t id = 0) { send(id, {kind, "", 0, 0}); }

 private:
  void send(int64_t id, const Query& query) override;
  void settle(int64_t id, Answer answer) override;
  void withdraw(int64_t id);
  void receive_all();
  bool receive_one();
  bool receive(void* out, int64_t count) const;
  bool receive_large(char* out, int64_t count) const;

  const pid_t parent_;
  pid_t child_ = 0;
  Descriptor socket_;
  Descriptor pipe_;  // for large bodies, which then take one copy and not two
  Bodies bodies_;
  std::mutex send_mutex_;
  std::mutex mutex_;
  int64_t last_id_ = 0;
  std::map<int64_t, std::promise<Answer>> waiting_;
  std::atomic<bool> ended_ = false;
  Shortcut shortcut_{*this, bodies_};
  std::thread receiver_;
};

}  // namespace sampletrack
