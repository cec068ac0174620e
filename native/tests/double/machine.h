// The state that the driver's double and cuFile's double share.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "double/control.h"

namespace gpu_double {

struct Allocation {
  int device;
  std::string bytes;
};

struct Copy {
  char* to;
  const char* from;
  std::string queued;  // what `from` held when the copy was queued
};

struct Queue {
  int device = 0;
  int64_t finished = 0;
  std::deque<Copy> copies{};
};

struct Mark {
  int device;
  uintptr_t stream = 0;
  int64_t position = 0;
};

struct Handle {
  int callers_fd;
  int own_fd;
  int64_t size;  // when it was registered, since its reader cannot know of a later change
};

// All but `mutex` is guarded by it. Handles are keys of the maps.
struct Machine {
  Machine();
  ~Machine();

  // Counts the call, and says whether it is to fail.
  std::optional<Failure> enter(const char* call);
  void violation(const char* call, const std::string& what);

  // The device of this thread's context. Having none is a violation.
  std::optional<int> current_device(const char* call);

  // Null unless the range lies inside one allocation on that device.
  char* device_bytes(uint64_t address, size_t size, int device);
  bool is_pinned(const void* start, size_t size) const;

  bool has_copy_touching(const char* start, size_t size) const;
  void run_copies(Queue& queue, int64_t until = INT64_MAX);
  void run_all_copies();

  std::vector<std::string> leaks() const;
  uintptr_t next_handle() { return last_handle += 16; }

  std::mutex mutex;
  Settings settings;
  Activity activity;
  std::vector<std::string> violations;
  uintptr_t last_handle = 1 << 20;

  bool initialised = false;
  std::map<int, int> contexts;  // references, by device
  uint64_t next_address = 1ULL << 56;
  std::map<uint64_t, Allocation> device_memory;
  std::map<uintptr_t, std::string> pinned_memory;
  std::map<uintptr_t, Queue> streams{{0, {}}};
  std::map<uintptr_t, Mark> events;

  int sessions = 0;
  std::map<uint64_t, size_t> buffers;
  std::map<uintptr_t, Handle> files;
  int reads_in_flight = 0;
  std::condition_variable read_started;
};

Machine& machine();

inline uintptr_t key(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }

// The devices whose contexts this thread has pushed.
std::vector<int>& context_stack();

}  // namespace gpu_double
