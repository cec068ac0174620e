// Locates each sample, sizes the batch, and then reads: any shapes, layouts and regions.
#pragma once

#include <vector>

#include "reading/batch_task.h"

namespace sampletrack {

// Fills the columns of `fields`. If a sample has to be replaced, it fills all the others again too.
void read_general(BatchTask& task, std::vector<size_t> fields);

}  // namespace sampletrack
