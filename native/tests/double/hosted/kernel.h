// A kernel that has been compiled for the host. `cuda_on_host.h` makes one from CUDA source.
#pragma once

#include <functional>

namespace gpu_double {

struct Extent {
  unsigned x, y, z;
};

// Copies a launch's arguments, and returns what runs the whole grid.
using Kernel = std::function<void()>(void** arguments, Extent grid, Extent block);

}  // namespace gpu_double
