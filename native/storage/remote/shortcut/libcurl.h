// The part of libcurl's interface that we use. It is found at run time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/optional_library.h"

namespace sampletrack {

struct Libcurl {
  enum Option : uint16_t {
    kWriteData = 10001,
    kUrl = 10002,
    kProxy = 10004,
    kRange = 10007,
    kWriteFunction = 20011,
    kLowSpeedLimit = 19,
    kLowSpeedTime = 20,
    kHeaders = 10023,
    kAuthorities = 10065,
    kConnectTimeout = 78,
    kHttpVersion = 84,
    kDnsCacheTimeout = 92,
    kAuthoritiesFolder = 10097,
    kBufferSize = 98,
    kNoSignal = 99,
    kSocketOptionFunction = 20148,
    kUser = 10173,
    kPassword = 10174,
    kShuffleAddresses = 275,
    kAwsSignature = 10305,
    kQuickExit = 322,
  };
  enum MultiOption : uint16_t {
    kSocketFunction = 20001,
    kSocketData = 10002,
    kTimerFunction = 20004,
    kTimerData = 10005,
    kMostConnections = 6,
  };
  static constexpr int kResponseCode = 0x200002;
  // What to wait for on a socket, and what has happened on it.
  static constexpr int kIn = 1, kOut = 2, kRemove = 4;
  static constexpr int kTimeIsUp = -1;  // in place of a socket

  struct List {
    const char* text;
    const List* next;
  };
  struct Header {
    const char* name;
    const char* value;
  };
  struct Message {
    int kind;
    void* easy;
    int result;
  };

  // While one lives, the process neither forks nor tears down libcurl's TLS library as it exits.
  // The program may use that library too, whose locks a child would find held.
  class Use {
   public:
    Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();
    // If not, the process is exiting, and libcurl must not be called again.
    explicit operator bool() const;
  };

  const OptionalLibrary library{"libcurl.so.4", "SAMPLETRACK_LIBCURL"};
  void* (*const easy_init)() = library.find<void*()>("curl_easy_init");
  void (*const easy_cleanup)(void*) = library.find<void(void*)>("curl_easy_cleanup");
  int (*const easy_set)(void*, int, ...) = library.find<int(void*, int, ...)>("curl_easy_setopt");
  int (*const easy_get)(void*, int, ...) = library.find<int(void*, int, ...)>("curl_easy_getinfo");
  using FindHeader = int(void*, const char*, size_t, unsigned, int, Header**);
  FindHeader* const easy_header = library.find<FindHeader>("curl_easy_header");
  void* (*const multi_init)() = library.find<void*()>("curl_multi_init");
  int (*const multi_cleanup)(void*) = library.find<int(void*)>("curl_multi_cleanup");
  int (*const multi_set)(void*, int, ...) = library.find<int(void*, int, ...)>("curl_multi_setopt");
  int (*const add)(void*, void*) = library.find<int(void*, void*)>("curl_multi_add_handle");
  int (*const remove)(void*, void*) = library.find<int(void*, void*)>("curl_multi_remove_handle");
  using Act = int(void*, int, int, int*);
  Act* const act = library.find<Act>("curl_multi_socket_action");
  Message* (*const next_message)(void*, int*) =
      library.find<Message*(void*, int*)>("curl_multi_info_read");
};

// Null unless the machine has one that can be used.
const Libcurl* libcurl();

}  // namespace sampletrack
