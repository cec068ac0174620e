#include "base/fork.h"

#include <pthread.h>

#include <array>
#include <thread>

#include "base/hash.h"
#include "base/interrupt.h"

namespace sampletrack {
namespace {

struct alignas(64) SpacedMutex : std::mutex {};
constinit std::array<SpacedMutex, 16> across_forks;

void take_before_fork() {
  for (std::mutex& one : across_forks) one.lock();
}

void release_after_fork() {
  for (std::mutex& one : across_forks) one.unlock();
}

// Before any other part of the library, so that a fork takes these locks last.
[[gnu::constructor(101)]] void register_fork_handlers() {
  ::pthread_atfork(take_before_fork, release_after_fork, release_after_fork);
}

}  // namespace

std::mutex& fork_safe_mutex(const void* owner) {
  return across_forks[mix(reinterpret_cast<uintptr_t>(owner)) % across_forks.size()];
}

Turn::Turn(std::atomic<pid_t>& holder) : holder_(holder) {
  for (const pid_t own = ::getpid(); holder.exchange(own) == own; allow_interrupt()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace sampletrack
