// From DALI's arguments to the reading layer's options.
#pragma once

#include <vector>

#include "dali/pipeline/operator/op_spec.h"
#include "dali/pipeline/workspace/workspace.h"
#include "reading/reader.h"

namespace sampletrack {

ReaderOptions read_options(const dali::OpSpec& spec);

// One region for each slot: `fixed`, with the arguments that other operators supply filled in.
std::vector<Region> read_regions(const Region& fixed, const dali::OpSpec& spec,
                                 const dali::Workspace& ws, int batch_size);

}  // namespace sampletrack
