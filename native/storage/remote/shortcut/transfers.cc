#include "storage/remote/shortcut/transfers.h"

#include <sys/eventfd.h>

#include <cerrno>
#include <csignal>
#include <utility>

namespace sampletrack {
namespace {

using namespace std::chrono_literals;

// Then the connections are closed, whose descriptors are the program's.
constexpr std::chrono::milliseconds kLongestRest = 20s;

bool is_large(const Errand& errand) { return errand.query.count > (2 << 20); }

}  // namespace

Transfers::Transfers(const Libcurl& curl, Bodies& bodies, int most, int most_large, Outcome outcome)
    : curl_(curl),
      bodies_(bodies),
      most_(most),
      most_large_(most_large),
      outcome_(std::move(outcome)),
      events_(::epoll_create1(EPOLL_CLOEXEC)),
      bell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (watch(bell_.get(), Libcurl::kIn) != 0) throw_system_error(errno);
  thread_ = std::thread([this] { run(); });
}

Transfers::~Transfers() {
  is_stopping_ = true;
  ::eventfd_write(bell_.get(), 1);
  thread_.join();
}

bool Transfers::add(Errand errand) {
  std::unique_lock lock(mutex_);
  if (is_stopping_) return false;
  auto& queue = queued_.at(is_large(errand) ? 1 : 0);
  queue.push_back(std::move(errand));
  const bool is_first = queue.size() == 1;
  lock.unlock();
  if (is_first) ::eventfd_write(bell_.get(), 1);
  return true;
}

void Transfers::hurry(Clock::time_point until) {
  hurried_until_ = until;
  ::eventfd_write(bell_.get(), 1);
}

int Transfers::watch(int socket, int what) const {
  if (what == Libcurl::kRemove) {
    ::epoll_ctl(events_.get(), EPOLL_CTL_DEL, socket, nullptr);
    return 0;
  }
  epoll_event event{
      ((what & Libcurl::kIn) != 0 ? EPOLLIN : 0U) | ((what & Libcurl::kOut) != 0 ? EPOLLOUT : 0U),
      {.fd = socket}};
  if (::epoll_ctl(events_.get(), EPOLL_CTL_ADD, socket, &event) == 0) return 0;
  return ::epoll_ctl(events_.get(), EPOLL_CTL_MOD, socket, &event);
}

void Transfers::open() {
  const auto on_socket = +[](void* /*easy*/, int socket, int what, void* self, void* /*own*/) {
    // An error would end all the transfers. One that is not watched ends as a silent one does.
    static_cast<Transfers*>(self)->watch(socket, what);
    return 0;
  };
  const auto on_timer = +[](void* /*multi*/, long milliseconds, void* self) {
    static_cast<Transfers*>(self)->due_ =
        milliseconds < 0 ? Clock::time_point::max() : Clock::now() + milliseconds * 1ms;
    return 0;
  };
  multi_ = curl_.multi_init();
  curl_.multi_set(multi_, Libcurl::kSocketFunction, on_socket);
  curl_.multi_set(multi_, Libcurl::kSocketData, this);
  curl_.multi_set(multi_, Libcurl::kTimerFunction, on_timer);
  curl_.multi_set(multi_, Libcurl::kTimerData, this);
  curl_.multi_set(multi_, Libcurl::kMostConnections, long{most_});
}

void Transfers::close() {
  while (!running_.empty()) finish(running_.begin()->first, false);
  if (multi_ != nullptr) curl_.multi_cleanup(std::exchange(multi_, nullptr));
  due_ = Clock::time_point::max();
}

std::optional<Errand> Transfers::next() {
  const std::scoped_lock lock(mutex_);
  auto& [small, large] = queued_;
  const bool has_large = !large.empty() && large_ < most_large_;
  if (std::ssize(running_) >= most_ || (small.empty() && !has_large)) return std::nullopt;
  auto& queue = has_large && (small.empty() || large.front().id < small.front().id) ? large : small;
  Errand first = std::move(queue.front());
  queue.pop_front();
  return first;
}

void Transfers::start(Errand errand) {
  if (errand.wanted.expired()) return;
  if (multi_ == nullptr) open();
  if (running_.empty()) heard_at_ = Clock::now();
  auto one = std::make_unique<Running>(curl_, std::move(errand), bodies_);
  void* easy = one->attempt.prepare();
  if (easy == nullptr || curl_.add(multi_, easy) != 0) {
    ended_.emplace_back(one->errand, std::nullopt);
    return;
  }
  large_ += is_large(one->errand) ? 1 : 0;
  running_.emplace(easy, std::move(one));
}

void Transfers::finish(void* easy, bool is_whole) {
  const auto one = std::move(running_.extract(easy).mapped());
  curl_.remove(multi_, easy);
  large_ -= is_large(one->errand) ? 1 : 0;
  ended_.emplace_back(one->errand, is_whole ? one->attempt.answer() : std::nullopt);
}

void Transfers::fail_queued() {
  const std::scoped_lock lock(mutex_);
  for (auto& queue : queued_) {
    for (Errand& errand : std::exchange(queue, {})) {
      ended_.emplace_back(std::move(errand), std::nullopt);
    }
  }
}

Transfers::Clock::time_point Transfers::closing_time() const {
  if (running_.empty()) return heard_at_ + kLongestRest;
  if (Clock::now() < hurried_until_.load()) return heard_at_ + 1s;
  return heard_at_ + running_.begin()->second->errand.permit->patience;
}

std::span<const epoll_event> Transfers::wait(std::span<epoll_event> room) const {
  const auto left = std::min(due_, closing_time()) - Clock::now();
  const auto time = std::max(std::chrono::ceil<std::chrono::milliseconds>(left), 0ms).count();
  const int count = ::epoll_wait(events_.get(), room.data(), static_cast<int>(room.size()),
                                 multi_ == nullptr ? -1 : static_cast<int>(time));
  return room.first(std::max(count, 0));
}

void Transfers::advance(std::span<const epoll_event> events) {
  int count = 0;
  for (const epoll_event& event : events) {
    if (eventfd_t rings = 0; event.data.fd == bell_.get()) {
      ::eventfd_read(bell_.get(), &rings);
      continue;
    }
    const int what = ((event.events & EPOLLIN) != 0 ? Libcurl::kIn : 0) |
                     ((event.events & EPOLLOUT) != 0 ? Libcurl::kOut : 0);
    curl_.act(multi_, event.data.fd, what, &count);
    if ((what & Libcurl::kIn) != 0) heard_at_ = Clock::now();
  }
  if (due_ <= Clock::now()) {
    due_ = Clock::time_point::max();
    curl_.act(multi_, Libcurl::kTimeIsUp, 0, &count);
  }
  while (const auto* message = curl_.next_message(multi_, &count)) {
    finish(message->easy, message->result == 0);
  }
  if (closing_time() <= Clock::now()) {
    if (!running_.empty()) fail_queued();
    close();
  }
  while (auto errand = next()) start(std::move(*errand));
}

void Transfers::report() {
  for (auto& [errand, answer] : std::exchange(ended_, {})) {
    if (!errand.wanted.expired()) outcome_(errand, std::move(answer));
  }
}

void Transfers::run_until_stopped() {
  for (std::array<epoll_event, 16> room{};; report()) {
    const auto events = wait(room);
    const Libcurl::Use use;
    if (!use) return;
    if (is_stopping_) return close();
    advance(events);
  }
}

void Transfers::run() {
  ::pthread_setname_np(::pthread_self(), "sampletrack-get");
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    run_until_stopped();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the errands fail below.
  }
  is_stopping_ = true;
  fail_queued();
  // libcurl can no longer be called to free these.
  for (auto& [easy, one] : running_) ended_.emplace_back(one.release()->errand, std::nullopt);
  report();
}

}  // namespace sampletrack
