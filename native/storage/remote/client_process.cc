#include "storage/remote/client_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

namespace sampletrack {
namespace {

// dali_sampletrack/_cloud/wire.py has the same numbers.
constexpr int kPipeDescriptor = 3;
constexpr int64_t kSmallestPiped = 256 << 10;
constexpr int64_t kPermitId = 0;  // of an answer that has a bucket's URL in place of an ETag
constexpr int64_t kHurryId = -1;

std::vector<char*> as_pointers(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The socket is its standard input. Signals wait until it is ready for them.
pid_t spawn_on(const Descriptor& socket, const Descriptor& pipe,
               const std::vector<std::string>& command,
               const std::vector<std::string>& environment) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, socket.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, pipe.get(), kPipeDescriptor);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  ::posix_spawnattr_setsigmask(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int code = ::posix_spawn(&child, command.at(0).c_str(), &actions, &attributes,
                                 as_pointers(command).data(), as_pointers(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code == 0) return child;
  throw StoreError("cannot start ", command[0], " to read from the cloud: ", errno_text(code));
}

Answer lost_process() {
  constexpr std::string_view kCause = "the process that makes the requests has ended";
  Answer answer{Answer::Status::kFault, 0, "", std::make_unique<char[]>(kCause.size()),
                kCause.size()};
  kCause.copy(answer.body.get(), kCause.size());
  return answer;
}

}  // namespace

ClientProcess::ClientProcess(const std::vector<std::string>& command,
                             const std::vector<std::string>& environment)
    : parent_(::getpid()) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw StoreError("cannot make a socket to read from the cloud: ", errno_text(errno));
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor its_socket(ends[1]);
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw StoreError("cannot make a pipe to read from the cloud: ", errno_text(errno));
  }
  pipe_ = Descriptor(ends[0]);
  ::fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  child_ = spawn_on(its_socket, Descriptor(ends[1]), command, environment);
  receiver_ = std::thread([this] { receive_all(); });
}

ClientProcess::~ClientProcess() {
  ::shutdown(socket_.get(), SHUT_RDWR);
  receiver_.join();
}

Pending ClientProcess::ask(const Query& query) {
  std::promise<Answer> promise;
  Pending pending{promise.get_future().share(), nullptr};
  std::unique_lock lock(mutex_);
  if (ended_) {
    promise.set_value(lost_process());
    return pending;
  }
  const int64_t id = ++last_id_;
  waiting_.emplace(id, std::move(promise));
  lock.unlock();
  // The shortcut's threads may keep the deleter, and must not be left to destroy this.
  pending.ticket = {nullptr, [self = shared_from_this(), id](void*) mutable {
                      std::exchange(self, nullptr)->withdraw(id);
                    }};
  if (!shortcut_.take(id, query, pending.ticket)) send(id, query);
  return pending;
}

void ClientProcess::withdraw(int64_t id) {
  if (::getpid() != parent_) return;
  std::unique_lock lock(mutex_);
  if (waiting_.erase(id) == 0) return;
  lock.unlock();
  tell(Query::Kind::kCancel, id);
}

// If it fails, the receiver meets the end of the socket too, and answers for the process.
void ClientProcess::send(int64_t id, const Query& query) {
  const std::array<int64_t, 5> head{id, static_cast<int64_t>(query.kind), query.offset, query.count,
                                    std::ssize(query.url)};
  const std::string message =
      std::string(reinterpret_cast<const char*>(head.data()), sizeof(head)) + query.url;
  const std::scoped_lock lock(send_mutex_);
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

bool ClientProcess::receive(void* out, int64_t count) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got =
        ::recv(socket_.get(), static_cast<char*>(out) + done, count - done, MSG_WAITALL);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(got, 0);
  }
  return true;
}

bool ClientProcess::receive_large(char* out, int64_t count) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got = ::read(pipe_.get(), out + done, count - done);
    if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN)) return false;
    done += std::max<ssize_t>(got, 0);
    // The socket is watched for its end alone.
    std::array<pollfd, 2> both{{{pipe_.get(), POLLIN, 0}, {socket_.get(), 0, 0}}};
    if (got < 0 && ::poll(both.data(), both.size(), -1) > 0 && both[1].revents != 0) return false;
  }
  return true;
}

bool ClientProcess::receive_one() {
  std::array<int64_t, 5> head{};
  if (!receive(head.data(), sizeof(head))) return false;
  const auto [id, status, size, etag_bytes, body_bytes] = head;
  Answer answer{static_cast<Answer::Status>(status), size, std::string(etag_bytes, '\0'),
                bodies_.take(body_bytes), body_bytes};
  if (!receive(answer.etag.data(), etag_bytes)) return false;
  char* body = answer.body.get();
  if (!(body_bytes >= kSmallestPiped ? receive_large(body, body_bytes)
                                     : receive(body, body_bytes))) {
    return false;
  }
  if (id == kPermitId) {
    shortcut_.permit(answer.etag, answer.text());
  } else if (id == kHurryId) {
    shortcut_.hurry();
  } else {
    settle(id, std::move(answer));
  }
  return true;
}

void ClientProcess::settle(int64_t id, Answer answer) {
  std::unique_lock lock(mutex_);
  auto asker = waiting_.extract(id);
  lock.unlock();
  if (asker) asker.mapped().set_value(std::move(answer));
}

void ClientProcess::receive_all() {
  ::pthread_setname_np(::pthread_self(), "sampletrack-net");
  try {
    while (receive_one()) {
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): all who wait are told below.
  }
  ::shutdown(socket_.get(), SHUT_RDWR);
  pipe_ = Descriptor();  // The process may be waiting for room in it.
  {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
    for (auto& [id, promise] : std::exchange(waiting_, {})) promise.set_value(lost_process());
  }
  while (::waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace sampletrack
