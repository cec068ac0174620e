// The state that the doubles of the driver, the runtime and cuFile share.
#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "double/control.h"
#include "double/memory.h"
#include "double/streams.h"

namespace gpu_double {

struct Mark {
  int device;
  Clock clock{};
  int polls = 0;  // since it was recorded
};

struct Handle {
  int callers_fd;
  int own_fd;
  int64_t size;  // when it was registered, since its reader cannot know of a later change
};

// All but `mutex` is guarded by it. Handles are keys of the maps.
struct Machine {
  Machine();

  // Counts the call, and says whether it is to fail.
  std::optional<Failure> enter(const char* call);
  void violation(const char* call, const std::string& what);

  // The device of this thread's context. Having none is a violation.
  std::optional<int> current_device(const char* call);

  std::vector<std::string> leaks() const;
  uintptr_t next_handle() { return last_handle += 16; }

  std::mutex mutex;
  Settings settings;
  Activity activity;
  std::vector<std::string> violations;
  uintptr_t last_handle = 1 << 20;

  bool initialised = false;
  std::map<int, int> contexts;  // references, by device
  Memory memory;
  Streams streams{mutex};
  std::map<uintptr_t, Mark> events;

  bool cufile_open = false;
  std::map<uint64_t, size_t> buffers;
  std::map<uintptr_t, Handle> files;
  int reads_in_flight = 0;
  std::condition_variable read_started;
};

Machine& machine();

inline uintptr_t key(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }

template <typename Pointer>
Pointer from_key(uintptr_t key) {
  return reinterpret_cast<Pointer>(key);  // NOLINT(performance-no-int-to-ptr)
}

// The devices whose contexts a thread has pushed. It has no destructor, so it outlasts the
// thread's other variables, which may call the driver as they go.
struct ContextStack {
  std::array<int, 32> devices{};
  size_t depth = 0;

  int top() const { return devices.at(depth - 1); }
  void push(int device) { devices.at(depth++) = device; }
};

ContextStack& context_stack();

}  // namespace gpu_double
