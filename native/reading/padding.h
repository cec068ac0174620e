// Padding on the reading threads. It spares the consumer a copy, and usually makes none itself.
#pragma once

#include "reading/batch_task.h"

namespace sampletrack {

// Gives the samples of a column on the host one shape, and returns those that they had.
std::vector<int64_t> pad_column(FieldState& field, int64_t count, Column& column);

}  // namespace sampletrack
