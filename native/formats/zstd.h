// Zstandard, through the machine's own library if it has one.
#pragma once

#include "base/source.h"

namespace sampletrack {

// Whether `frames` have filled `out` exactly. It is false if there is no libzstd.
bool unzstd_at_once(std::span<const std::byte> frames, Bytes out);

}  // namespace sampletrack
