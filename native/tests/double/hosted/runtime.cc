// The CUDA runtime, in terms of the driver. The two number their errors alike.
#include <cuda_runtime_api.h>

#include <cstdio>

#include "double/call.h"

using namespace gpu_double;

namespace {

cudaError_t as_error(CUresult result) { return static_cast<cudaError_t>(result); }

// The runtime gives a thread that has no context the first GPU's.
template <typename Function, typename... Arguments>
cudaError_t in_driver(Function function, Arguments... arguments) {
  const cudaError_t error = context_stack().depth > 0 ? cudaSuccess : cudaSetDevice(0);
  return error != cudaSuccess ? error : as_error(function(arguments...));
}

cudaError_t then_wait(cudaError_t error) {
  return error != cudaSuccess ? error : cudaStreamSynchronize(nullptr);
}

}  // namespace

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorNoDevice ? "cudaErrorNoDevice" : "cudaErrorFromTheDouble";
}
const char* cudaGetErrorString(cudaError_t /*error*/) { return "see the double's violations"; }
cudaError_t cudaDriverGetVersion(int* version) { return as_error(cuDriverGetVersion(version)); }
cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  const CUresult result = cuInit(0);
  return as_error(result == CUDA_SUCCESS ? cuDeviceGetCount(count) : result);
}

cudaError_t cudaSetDevice(int ordinal) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUresult result = cuInit(0);
  if (result == CUDA_SUCCESS) result = cuDeviceGet(&device, ordinal);
  if (result == CUDA_SUCCESS) result = cuDevicePrimaryCtxRetain(&context, device);
  return as_error(result == CUDA_SUCCESS ? cuCtxSetCurrent(context) : result);
}

cudaError_t cudaGetDevice(int* device) {
  *device = context_stack().depth > 0 ? context_stack().top() : 0;
  return as_error(cuInit(0));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return as_error(cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  cuDeviceGetName(properties->name, sizeof(properties->name), device);
  cuDeviceTotalMem(&properties->totalGlobalMem, device);
  cudaDeviceGetAttribute(&properties->major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&properties->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock, device);
  cudaDeviceGetAttribute(&properties->multiProcessorCount, cudaDevAttrMultiProcessorCount, device);
  return cudaDeviceGetAttribute(&properties->warpSize, cudaDevAttrWarpSize, device);
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return as_error(cuDeviceCanAccessPeer(can, device, peer));
}

cudaError_t cudaDeviceSynchronize() { return in_driver(cuCtxSynchronize); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return in_driver(cuStreamCreate, stream, flags);
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return in_driver(cuStreamDestroy, stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return in_driver(cuStreamQuery, stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return in_driver(cuStreamSynchronize, stream);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return in_driver(cuStreamWaitEvent, stream, event, flags);
}
cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return in_driver(cuLaunchHostFunc, stream, function, argument);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return in_driver(cuEventCreate, event, flags);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return in_driver(cuEventDestroy, event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return in_driver(cuEventQuery, event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return in_driver(cuEventRecord, event, stream);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return in_driver(cuEventSynchronize, event); }

cudaError_t cudaMalloc(void** address, size_t size) {
  *address = nullptr;
  if (size == 0) return cudaSuccess;
  return in_driver(cuMemAlloc, reinterpret_cast<CUdeviceptr*>(address), size);
}
cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  cuDeviceTotalMem(available, 0);
  return in_driver(cuDeviceTotalMem, total, 0);
}
cudaError_t cudaHostAlloc(void** address, size_t size, unsigned flags) {
  return in_driver(cuMemHostAlloc, address, size, flags);
}
cudaError_t cudaMallocHost(void** address, size_t size) { return cudaHostAlloc(address, size, 0); }

// The runtime's frees wait for the device.
cudaError_t cudaFree(void* address) {
  const cudaError_t error = cudaDeviceSynchronize();
  return error != cudaSuccess || address == nullptr ? error : as_error(cuMemFree(key(address)));
}
cudaError_t cudaFreeHost(void* address) {
  const cudaError_t error = cudaDeviceSynchronize();
  return error != cudaSuccess || address == nullptr ? error : as_error(cuMemFreeHost(address));
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return in_driver(cuMemcpyAsync, key(to), key(from), size, stream);
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return then_wait(cudaMemcpyAsync(to, from, size, kind, nullptr));
}
cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                size_t size, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return in_driver(cuMemsetD8Async, key(to), value, size, stream);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const std::scoped_lock lock(machine().mutex);
  *attributes = {};
  if (const Allocation* found = machine().memory.holding(key(address))) {
    const bool pinned = found->device == kHost;
    attributes->type = pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = pinned ? 0 : found->device;
    attributes->devicePointer = const_cast<void*>(address);
    attributes->hostPointer = pinned ? attributes->devicePointer : nullptr;
  }
  return cudaSuccess;
}
