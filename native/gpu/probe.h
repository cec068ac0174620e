// Trial reads for `sampletrack doctor`.
#pragma once

#include <string>

#include "gpu/route.h"

namespace sampletrack::gpu {

// Opens cuFile's driver, and says whether it has a direct path. Throws GdsError if it cannot.
bool cufile_has_direct_path(int device_id);

// The dataset's first sample, read to the GPU by the operator's own code and copied back.
std::string read_through_gpu(const DataOptions& data, GdsMode mode, int device_id);

}  // namespace sampletrack::gpu
