#include "storage/remote/shortcut/libcurl.h"

#include <pthread.h>

#include <algorithm>
#include <array>

namespace sampletrack {
namespace {

// A fork must get its turn among threads that never all pause.
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t uses = kUnlocked;
bool is_exiting = false;

void wait_for_uses() { ::pthread_rwlock_wrlock(&uses); }
void allow_uses() { ::pthread_rwlock_unlock(&uses); }
void allow_uses_in_child() { uses = kUnlocked; }

// These are registered after fork_safe_mutex()'s, and so run first: a use may take one of those.
const int kUseHandlers = ::pthread_atfork(wait_for_uses, allow_uses, allow_uses_in_child);

void end_uses() {
  wait_for_uses();
  is_exiting = true;
  allow_uses();
}

// libcurl would be bound to these in place of its own, and they may be of another build.
bool has_global_lookalikes() {
  constexpr std::array kNames{"curl_easy_init", "SSL_new", "EVP_DigestInit_ex"};
  // Not RTLD_DEFAULT, which would find the copies that DALI keeps to itself.
  const OptionalLibrary program(nullptr);
  return std::ranges::any_of(kNames, [&](auto name) { return program.find<void()>(name); });
}

bool start(const Libcurl& own) {
  struct About {
    int age;
    const char* name;
    unsigned version;
  };
  // Before 7.87 it cannot sign for S3, and reads the authorities again for each connection.
  constexpr unsigned kOldest = 0x075700;
  constexpr long kEverything = 3;
  const auto about = own.library.find<About*(int)>("curl_version_info");
  if (about == nullptr || about(0)->version < kOldest || own.easy_header == nullptr) return false;
  return own.library.find<int(long)>("curl_global_init")(kEverything) == 0 &&
         std::atexit(end_uses) == 0;
}

const Libcurl* load() {
  if (has_global_lookalikes()) return nullptr;
  static const Libcurl own;
  return start(own) ? &own : nullptr;
}

}  // namespace

Libcurl::Use::Use() { ::pthread_rwlock_rdlock(&uses); }
Libcurl::Use::~Use() { ::pthread_rwlock_unlock(&uses); }
Libcurl::Use::operator bool() const { return !is_exiting; }

const Libcurl* libcurl() {
  const Libcurl::Use use;
  static const Libcurl* const loaded = use && kUseHandlers == 0 ? load() : nullptr;
  return loaded;
}

}  // namespace sampletrack
