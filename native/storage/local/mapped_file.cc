#include "storage/local/mapped_file.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>

#include "base/blocks.h"
#include "storage/copy_ranges.h"

namespace sampletrack {
namespace {

// Where a thread resumes if the copy that it is making faults.
struct alignas(kCacheLine) Landing {
  std::atomic<pthread_t> owner{};
  std::atomic<sigjmp_buf*> jump{};
};
static_assert(std::atomic<pthread_t>::is_always_lock_free);

// The handler runs on any thread, and searches this table because it cannot use a thread_local. In
// a library that is loaded at run time, a thread's first use of one allocates, and the TLS model
// that does not allocate makes loading fail once other libraries have used up the static space.
constinit std::array<Landing, 1024> landings;
struct sigaction earlier{};

// A thread's entry in the table, which is null if all were taken.
class Claim {
 public:
  Claim() {
    const pthread_t self = ::pthread_self();
    for (Landing& candidate : landings) {
      pthread_t owner{};
      // After a fork, an entry can carry this thread's id from a thread of the parent.
      if (!candidate.owner.compare_exchange_strong(owner, self) && owner != self) continue;
      candidate.jump = nullptr;
      entry_ = &candidate;
      break;
    }
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (entry_ != nullptr) entry_->owner = pthread_t{};
  }

  Landing* entry() const { return entry_; }

 private:
  Landing* entry_ = nullptr;
};

Landing* landing_of_this_thread() {
  thread_local const Claim claim;
  return claim.entry();
}

sigjmp_buf* find_landing() {
  const pthread_t self = ::pthread_self();
  for (const Landing& entry : landings) {
    if (entry.owner == self) return entry.jump;
  }
  return nullptr;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;  // as opposed to a signal that a program sent
  if (sigjmp_buf* landing = is_fault ? find_landing() : nullptr) siglongjmp(*landing, 1);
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

// Whatever wraps the handler, as ThreadSanitizer does, may block the signal in spite of SA_NODEFER.
// The jump would leave it so, and the thread's next fault would be fatal.
void unblock_bus_errors() {
  sigset_t bus;
  sigemptyset(&bus);
  sigaddset(&bus, SIGBUS);
  ::pthread_sigmask(SIG_UNBLOCK, &bus, nullptr);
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
  return installed && unblocked && landing_of_this_thread() != nullptr &&
         ::sigaction(SIGBUS, nullptr, &now) == 0 && now.sa_sigaction == on_bus_error;
}

MappedFile::MappedFile(int fd, int64_t size)
    : size_(size),
      data_(static_cast<std::byte*>(::mmap(nullptr, size_, PROT_READ, MAP_SHARED, fd, 0))) {
  if (data_ == MAP_FAILED) throw DataError("cannot map it: ", errno_text(errno));
  ::madvise(data_, size_, MADV_RANDOM);
}

MappedFile::~MappedFile() { ::munmap(data_, size_); }

void MappedFile::read(int64_t offset, Bytes out) const {
  read_ranges({{{offset, std::ssize(out), out.data()}}});
}

void MappedFile::read_ranges(std::span<const Range> ranges, Purpose purpose) const {
  for (const Range& range : ranges) {
    if (range.offset < 0 || range.count < 0 || range.count > size_ - range.offset) {
      require(range.offset, range.count);
    }
  }
  Landing& entry = *landing_of_this_thread();
  sigjmp_buf landing;
  if (sigsetjmp(landing, 0) != 0) {
    entry.jump.store(nullptr, std::memory_order_relaxed);
    unblock_bus_errors();
    throw FileShrank();
  }
  entry.jump.store(&landing, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  copy_ranges(reinterpret_cast<intptr_t>(data_), ranges, purpose);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  entry.jump.store(nullptr, std::memory_order_relaxed);
}

}  // namespace sampletrack
