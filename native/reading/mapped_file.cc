#include "reading/mapped_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>

namespace sampletrack {
namespace {

thread_local sigjmp_buf* recovery = nullptr;
struct sigaction earlier{};

void on_bus_error(int signal, siginfo_t* info, void* context) {
  if (recovery != nullptr && info->si_code != SI_USER) siglongjmp(*recovery, 1);
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    ::sigaction(SIGBUS, &earlier, nullptr);
    ::raise(signal);
  } else if (earlier.sa_flags & SA_SIGINFO) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

bool install_handler() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  // With SA_NODEFER there is no signal mask to restore, which keeps sigsetjmp out of the kernel.
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  return ::sigaction(SIGBUS, &action, &earlier) == 0;
}

}  // namespace

bool MappedFile::is_guarded() {
  static const bool installed = install_handler();
  // A fault kills the process if its signal is blocked, and threads inherit their creator's mask.
  thread_local const bool unblocked = [] {
    sigset_t blocked;
    return ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0 && !sigismember(&blocked, SIGBUS);
  }();
  struct sigaction now{};
  return installed && unblocked && ::sigaction(SIGBUS, nullptr, &now) == 0 &&
         now.sa_sigaction == on_bus_error;
}

MappedFile::MappedFile(const File& file)
    : size_(file.size()),
      data_(static_cast<std::byte*>(::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.fd(), 0))) {
  if (data_ == MAP_FAILED) throw DataError("cannot map it: ", errno_text(errno));
  ::madvise(data_, size_, MADV_RANDOM);
}

MappedFile::~MappedFile() { ::munmap(data_, size_); }

void MappedFile::read(int64_t offset, Bytes out) const {
  require(offset, std::ssize(out));
  sigjmp_buf landing;
  if (sigsetjmp(landing, 0) != 0) {
    recovery = nullptr;
    throw DataError("it shrank while it was being read");
  }
  recovery = &landing;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::memcpy(out.data(), data_ + offset, out.size());
  std::atomic_signal_fence(std::memory_order_seq_cst);
  recovery = nullptr;
}

void MappedFile::hint(int64_t offset, int64_t count) const {
  const int64_t end = std::min(size_, offset + std::min(count, kBlock));
  for (; offset < end; offset += kCacheLine) __builtin_prefetch(data_ + offset);
}

}  // namespace sampletrack
