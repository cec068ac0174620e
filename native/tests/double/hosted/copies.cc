// The driver's functions for memory that DALI, CuPy and cuFile call. Addresses are real here.
#include <cstring>

#include "double/call.h"

using namespace gpu_double;

namespace {

bool is_pageable(Machine& gpu, CUdeviceptr address) {
  return gpu.memory.holding(address) == nullptr;
}

bool overruns(Machine& gpu, CUdeviceptr address, size_t size) {
  return !is_pageable(gpu, address) && gpu.memory.holding(address, size) == nullptr;
}

CUresult then_wait(CUresult result) {
  return result == CUDA_SUCCESS ? cuStreamSynchronize(nullptr) : result;
}

}  // namespace

// A pageable source is taken at once, and a pageable target makes the call wait, as on a GPU.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  Call call("cuMemcpyAsync");
  return call.in_context([&](Machine& gpu) {
    const uintptr_t queue = call.resolve(stream);
    if (gpu.streams.device_of(queue) < 0) return call.refuse("no such stream");
    if (size == 0) return CUDA_SUCCESS;
    if (overruns(gpu, to, size) || overruns(gpu, from, size)) return call.refuse("it overruns");
    char* target = from_key<char*>(to);
    const char* source = from_key<const char*>(from);
    if (is_pageable(gpu, from)) {
      auto run = [target, taken = std::string(source, size)] { taken.copy(target, taken.size()); };
      call.queue(queue, {.run = std::move(run), .writes = {target, size}});
    } else {
      // Not `queue_copy`: a pipeline that DALI destroys leaves copies whose sources are reused.
      call.queue(queue,
                 {[=] { std::memcpy(target, source, size); }, {source, size}, {target, size}});
    }
    if (is_pageable(gpu, to)) gpu.streams.wait(gpu.streams.record(queue));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return then_wait(cuMemcpyAsync(to, from, size, nullptr));
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return cuMemcpy(to, key(from), size);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return cuMemcpyAsync(key(to), from, size, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  Call call("cuMemsetD8Async");
  return call.on_stream(stream, [&](Machine& gpu, uintptr_t queue) {
    if (size == 0) return CUDA_SUCCESS;
    if (gpu.memory.holding(to, size) == nullptr) return call.refuse("no such allocation");
    char* target = from_key<char*>(to);
    return call.queue(queue, {[=] { std::memset(target, value, size); }, {}, {target, size}});
  });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size) {
  return cuMemsetD8Async(to, value, size, nullptr);
}

CUresult cuMemAllocHost(void** address, size_t size) { return cuMemHostAlloc(address, size, 0); }

CUresult cuMemHostRegister(void* start, size_t size, unsigned /*flags*/) {
  return Call("cuMemHostRegister").in_context([&](Machine& gpu) {
    gpu.memory.pin(start, size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostUnregister(void* start) { return cuMemFreeHost(start); }

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* start, unsigned /*flags*/) {
  *address = key(start);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return Call("cuMemGetAddressRange").anywhere([&](Machine& gpu) {
    const Allocation* found = gpu.memory.holding(address);
    if (found == nullptr) return CUDA_ERROR_NOT_FOUND;
    if (base != nullptr) *base = found->address;
    if (size != nullptr) *size = found->size;
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  Call call("cuPointerGetAttribute");
  return call.anywhere([&](Machine& gpu) {
    const Allocation* found = gpu.memory.holding(address);
    if (found == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const auto answer = [value](auto result) {
      std::memcpy(value, &result, sizeof(result));
      return CUDA_SUCCESS;
    };
    const bool pinned = found->device == kHost;
    const int device = pinned ? 0 : found->device;
    switch (attribute) {
      case CU_POINTER_ATTRIBUTE_CONTEXT: return answer(kFirstContext + device);
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return answer(device);
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return answer(pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return answer(address);
      case CU_POINTER_ATTRIBUTE_HOST_POINTER: return answer(pinned ? address : 0);
      // cuFile keeps only 32 bits of it.
      case CU_POINTER_ATTRIBUTE_BUFFER_ID: return answer(found->address / 4096 % INT32_MAX);
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return answer(found->address);
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return answer(found->size);
      case CU_POINTER_ATTRIBUTE_IS_MANAGED: return answer(false);
      case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE: return answer(true);
      default: return call.refuse("the double lacks attribute " + std::to_string(attribute));
    }
  });
}

// Unlike the call for one attribute, it succeeds for memory that it does not know.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  for (unsigned i = 0; i < count; i++) cuPointerGetAttribute(values[i], attributes[i], address);
  return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void* /*value*/, CUpointer_attribute /*attribute*/,
                               CUdeviceptr /*address*/) {
  return CUDA_SUCCESS;
}
