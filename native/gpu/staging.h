// A fixed number of reusable buffers between the storage and the output.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "gpu/gds.h"

namespace sampletrack::gpu {

// Each of its two buffers is allocated when it is first needed.
class Slot {
 public:
  explicit Slot(int64_t bytes) : bytes_(bytes) {}

  std::byte* pinned();
  const GdsBuffer& registered();

 private:
  friend class Staging;

  int64_t bytes_;
  std::optional<PinnedMemory> pinned_;
  std::optional<GdsBuffer> registered_;
  Event copied_;  // Last, so that its destructor has waited before the buffers are freed.
};

class Staging {
 public:
  Staging(int slots, int64_t slot_bytes);

  // Lends a slot whose earlier copies have finished. `use` fills it and queues copies from it on
  // `stream`; those run while the next slot is being filled.
  void with_slot(Stream stream, const std::function<void(Slot&)>& use);

 private:
  void give_back(Slot* slot);

  std::deque<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::deque<Slot*> idle_;  // longest idle first
};

}  // namespace sampletrack::gpu
