#include "storage/local/private_files.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace sampletrack {
namespace {

thread_local bool is_private = false;

// close_range(2), which needs Linux 5.9. The C library may be older than the kernel.
bool close_between(unsigned first, unsigned last, bool unshare) {
  constexpr long kCloseRange = 436;
  constexpr unsigned kUnshare = 2;
  return ::syscall(kCloseRange, first, last, unshare ? kUnshare : 0) == 0;
}

// Whatever intercepts open() takes a descriptor's number to mean one file in the whole process.
bool is_intercepted() {
  const char* preloaded = std::getenv("LD_PRELOAD");
  return preloaded != nullptr && *preloaded != 0;
}

// A sanitizer prints its report from the thread at fault, which so needs the real standard error.
bool is_sanitized() { return ::dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path") != nullptr; }

}  // namespace

void make_descriptors_private(int keep) {
  if (is_intercepted() || is_sanitized() || keep <= STDERR_FILENO) return;
  // Handlers write to descriptors, as Python's does, so signals must go to the other threads.
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGBUS, SIGSEGV, SIGFPE, SIGILL, SIGABRT}) sigdelset(&signals, fault);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  is_private = close_between(keep + 1, ~0U, true);
  if (!is_private) return;
  // The copies would otherwise keep the program's pipes and sockets open.
  if (keep > STDERR_FILENO + 1) close_between(STDERR_FILENO + 1, keep - 1, false);
  // The standard numbers stay taken, so that a stray read or print never meets a data file.
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(keep, standard);
}

bool has_private_descriptors() { return is_private; }

void close_together(std::span<Descriptor> descriptors) {
  while (is_private && !descriptors.empty()) {
    const int first = descriptors[0].get();
    int count = 0;
    while (count < std::ssize(descriptors) && descriptors[count].get() == first + count) count++;
    if (!close_between(first, first + count - 1, false)) return;
    for (Descriptor& closed : descriptors.first(count)) closed.release();
    descriptors = descriptors.subspan(count);
  }
}

}  // namespace sampletrack
