// From DALI's arguments to the description of a reader.
#pragma once

#include <vector>

#include "dali/pipeline/operator/op_spec.h"
#include "dali/pipeline/workspace/workspace.h"
#include "reading/reader_spec.h"

namespace sampletrack {

// A bound that another operator supplies counts as given, with no values.
ReaderSpec read_arguments(const dali::OpSpec& spec);

// One region for each slot: `fixed`, with the arguments that other operators supply filled in.
std::vector<Region> read_regions(RegionSpec fixed, const dali::OpSpec& spec,
                                 const dali::Workspace& ws, int batch_size);

}  // namespace sampletrack
