// Kernels. CuPy loads what NVRTC compiled; what runs is the same source, compiled for the host.
#include <dlfcn.h>

#include <map>
#include <string>

#include "double/call.h"
#include "double/hosted/kernel.h"

using namespace gpu_double;

namespace {

std::map<uintptr_t, void*> libraries;  // by module, under the machine's lock

}  // namespace

extern "C" void gpu_double_attach(CUmodule module, void* library) {
  const std::scoped_lock lock(machine().mutex);
  libraries[key(module)] = library;
}

CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  return Call("cuModuleLoadData").in_context([&](Machine& gpu) {
    *module = from_key<CUmodule>(gpu.next_handle());
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule /*module*/) { return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Call("cuModuleGetFunction").in_context([&](Machine& /*gpu*/) {
    void* kernel = ::dlsym(libraries.at(key(module)), (std::string("launch_") + name).c_str());
    *function = static_cast<CUfunction>(kernel);
    return kernel != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned /*shared*/,
                        CUstream stream, void** arguments, void** /*extra*/) {
  Call call("cuLaunchKernel");
  return call.on_stream(stream, [&](Machine& gpu, uintptr_t queue) {
    const uint64_t threads = uint64_t{block_x} * block_y * block_z;
    if (grid_x == 0 || grid_x > INT32_MAX || threads == 0 || threads > 1024) {
      return call.refuse("the grid or the block has an impossible size");
    }
    gpu.activity.launches.push_back({call.device(), key(stream)});
    auto* kernel = reinterpret_cast<Kernel*>(function);
    return call.queue(queue,
                      {kernel(arguments, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z})});
  });
}
