// Copies ranges that lie far apart in memory, at the speed of that memory.
#pragma once

#include "storage/store.h"

namespace sampletrack {

// The offsets count from `base`, which may be 0. It has nothing to clean up, so a signal's handler
// may jump out of it.
[[gnu::noinline]] void copy_ranges(intptr_t base, std::span<const Range> ranges, Purpose purpose);

}  // namespace sampletrack
