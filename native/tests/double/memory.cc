#include "double/memory.h"

#include <algorithm>
#include <cstring>

namespace gpu_double {

uint64_t Memory::allocate(int device, size_t size) {
  constexpr size_t kPage = 4096;
  constexpr char kUnwritten = '\xCD';
  // The driver promises an alignment of 256 bytes on the device, so that is all that it gives.
  const size_t shift = device == kHost ? 0 : 256;
  void* storage = std::aligned_alloc(kPage, (shift + size + kPage) / kPage * kPage);
  char* bytes = static_cast<char*>(storage) + shift;
  std::memset(bytes, kUnwritten, size);
  auto address = reinterpret_cast<uint64_t>(bytes);
  if (device != kHost && !real_addresses_) address = (next_address_ += 1ULL << 32) + shift;
  allocations_.emplace(address, Allocation{device, address, bytes, size, {storage, std::free}});
  return address;
}

void Memory::pin(void* start, size_t size) {
  const auto address = reinterpret_cast<uint64_t>(start);
  allocations_.emplace(
      address, Allocation{kHost, address, static_cast<char*>(start), size, {nullptr, std::free}});
}

const Allocation* Memory::holding(uint64_t address, size_t size) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  const Allocation& found = std::prev(after)->second;
  return address - found.address + size <= found.size ? &found : nullptr;
}

char* Memory::on(int device, uint64_t address, size_t size) const {
  const Allocation* found = holding(address, size);
  if (found == nullptr || found->device != device) return nullptr;
  return found->bytes + (address - found->address);
}

size_t Memory::count(bool pinned) const {
  return std::ranges::count_if(allocations_, [pinned](const auto& entry) {
    return (entry.second.device == kHost) == pinned;
  });
}

int64_t Memory::pinned_bytes() const {
  size_t total = 0;
  for (const auto& [address, one] : allocations_) total += one.device == kHost ? one.size : 0;
  return static_cast<int64_t>(total);
}

}  // namespace gpu_double
