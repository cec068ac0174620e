// Copies ranges that lie far apart in memory, at the speed of that memory.
#pragma once

#include "storage/store.h"

namespace sampletrack {

// It has nothing to clean up, so a signal's handler may jump out of it.
[[gnu::noinline]] void copy_ranges(const std::byte* data, std::span<const Range> ranges,
                                   Purpose purpose);

}  // namespace sampletrack
