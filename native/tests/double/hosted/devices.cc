// The driver's functions for devices and contexts that DALI, CuPy and cuFile call.
#include <cstdio>
#include <cstring>

#include "double/call.h"

using namespace gpu_double;

namespace {

CUcontext context_of(int device) { return from_key<CUcontext>(kFirstContext + device); }
int device_of(CUcontext context) { return static_cast<int>(key(context) - kFirstContext); }

}  // namespace

CUresult cuGetErrorName(CUresult /*error*/, const char** name) {
  *name = "CUDA_ERROR_FROM_THE_DOUBLE";
  return CUDA_SUCCESS;
}

CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*name*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

// An A100's, where a library needs a value.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 8; break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 108; break;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; break;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: *value = 0xA0 + device; break;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED: *value = 1; break;
    default: *value = 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  std::snprintf(text, length, "0000:%02X:00.0", 0xA0 + device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  std::snprintf(uuid->bytes, sizeof(uuid->bytes), "the double no %c", '0' + device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  *bytes = size_t{4} << 30;
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice /*device*/, CUdevice /*peer*/) {
  *can = 0;
  return CUDA_SUCCESS;
}

// A context of one's own is modelled as one more reference on the primary context.
CUresult cuCtxCreate(CUcontext* context, unsigned /*flags*/, CUdevice device) {
  const CUresult result = cuDevicePrimaryCtxRetain(context, device);
  return result == CUDA_SUCCESS ? cuCtxPushCurrent(*context) : result;
}

CUresult cuCtxDestroy(CUcontext context) {
  ContextStack& stack = context_stack();
  if (stack.depth > 0 && stack.top() == device_of(context)) stack.depth--;
  return cuDevicePrimaryCtxRelease(device_of(context));
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = context_stack().depth > 0 ? context_of(context_stack().top()) : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (context_stack().depth > 0) context_stack().depth--;
  return context == nullptr ? CUDA_SUCCESS : cuCtxPushCurrent(context);
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (context_stack().depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *device = context_stack().top();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  for (int* priority : {least, greatest}) {
    if (priority != nullptr) *priority = 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  const int device = [stream] {
    const std::scoped_lock lock(machine().mutex);
    return machine().streams.device_of(key(stream));
  }();
  *context = context_of(device);
  return device < 0 ? cuCtxGetCurrent(context) : CUDA_SUCCESS;
}
