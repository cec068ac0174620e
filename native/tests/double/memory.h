// The GPUs' memory and the host's pinned memory.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>

namespace gpu_double {

constexpr int kHost = -1;

struct Allocation {
  int device;  // or kHost, for pinned memory
  uint64_t address;
  char* bytes;
  size_t size;
  std::unique_ptr<void, decltype(&std::free)> storage;  // null if the memory is the caller's
};

class Memory {
 public:
  // Kernels that run on the host need real addresses. Others crash code that dereferences them.
  void use_real_addresses() { real_addresses_ = true; }

  // The contents are a pattern that no test expects.
  uint64_t allocate(int device, size_t size);
  void pin(void* start, size_t size);
  void release(uint64_t address) { allocations_.erase(address); }

  // Null unless one allocation holds the whole range.
  const Allocation* holding(uint64_t address, size_t size = 1) const;
  char* on(int device, uint64_t address, size_t size) const;

  size_t count(bool pinned) const;
  int64_t pinned_bytes() const;

 private:
  bool real_addresses_ = false;
  uint64_t next_address_ = 1ULL << 56;
  std::map<uint64_t, Allocation> allocations_;
};

}  // namespace gpu_double
