// The driver's functions that the reader calls. cuda.h gives them C linkage and versioned names.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "double/call.h"

using namespace gpu_double;

CUresult cuInit(unsigned /*flags*/) {
  const std::scoped_lock lock(machine().mutex);
  machine().initialised = machine().settings.devices > 0;
  return machine().initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  switch (error) {
    case CUDA_ERROR_NO_DEVICE: *text = "no CUDA-capable device is detected"; return CUDA_SUCCESS;
    case CUDA_ERROR_INVALID_DEVICE: *text = "invalid device ordinal"; return CUDA_SUCCESS;
    case CUDA_ERROR_OUT_OF_MEMORY: *text = "out of memory"; return CUDA_SUCCESS;
    default: *text = nullptr; return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDriverGetVersion(int* version) {
  *version = 12090;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return Call("cuDeviceGetCount").anywhere([&](Machine& gpu) {
    *count = gpu.settings.devices;
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Call("cuDeviceGet").anywhere([&](Machine& gpu) {
    if (ordinal < 0 || ordinal >= gpu.settings.devices) return CUDA_ERROR_INVALID_DEVICE;
    *device = ordinal;
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  std::snprintf(name, length, "Double %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Call("cuDevicePrimaryCtxRetain").anywhere([&](Machine& gpu) {
    gpu.contexts[device]++;
    *context = from_key<CUcontext>(kFirstContext + device);
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  Call call("cuDevicePrimaryCtxRelease");
  return call.anywhere([&](Machine& gpu) {
    if (!gpu.contexts.contains(device)) return call.refuse("the context is not retained");
    if (--gpu.contexts[device] == 0) gpu.contexts.erase(device);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  Call call("cuCtxPushCurrent");
  return call.anywhere([&](Machine& gpu) {
    const auto device = static_cast<int>(key(context) - kFirstContext);
    if (!gpu.contexts.contains(device)) return call.refuse("the context is not retained");
    context_stack().push(device);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  Call call("cuCtxPopCurrent");
  return call.in_context([&](Machine& /*gpu*/) {
    if (context != nullptr) *context = from_key<CUcontext>(kFirstContext + call.device());
    context_stack().depth--;
    return CUDA_SUCCESS;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(own, *mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  Call call("cuStreamCreate");
  return call.in_context([&](Machine& gpu) {
    *stream = from_key<CUstream>(gpu.next_handle());
    gpu.streams.create(key(*stream), call.device(), (flags & CU_STREAM_NON_BLOCKING) == 0);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  Call call("cuStreamSynchronize");
  return call.in_context([&](Machine& gpu) {
    if (gpu.streams.device_of(call.resolve(stream)) < 0) return call.refuse("no such stream");
    gpu.streams.wait(gpu.streams.record(call.resolve(stream)));
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  Call call("cuStreamDestroy");
  return call.anywhere([&](Machine& gpu) {
    if (gpu.streams.device_of(key(stream)) < 0) return call.refuse("no such stream");
    gpu.streams.destroy(key(stream));
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  Call call("cuEventCreate");
  return call.in_context([&](Machine& gpu) {
    *event = from_key<CUevent>(gpu.next_handle());
    gpu.events.emplace(key(*event), Mark{call.device()});
    return CUDA_SUCCESS;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  Call call("cuEventRecord");
  return call.in_context([&](Machine& gpu) {
    Mark* mark = call.mark(event);
    if (mark == nullptr || mark->device != gpu.streams.device_of(call.resolve(stream))) {
      return call.refuse("the event and the stream are not one context's");
    }
    *mark = {mark->device, gpu.streams.record(call.resolve(stream))};
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  Call call("cuEventSynchronize");
  return call.in_context([&](Machine& gpu) {
    const Mark* mark = call.mark(event);
    if (mark == nullptr) return call.refuse("no such event");
    gpu.streams.wait(Clock(mark->clock));
    return CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy(CUevent event) {
  Call call("cuEventDestroy");
  return call.anywhere([&](Machine& gpu) {
    return gpu.events.erase(key(event)) == 1 ? CUDA_SUCCESS : call.refuse("no such event");
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  Call call("cuMemAlloc");
  return call.in_context([&](Machine& gpu) {
    if (size == 0) return call.refuse("the size is 0");
    *address = gpu.memory.allocate(call.device(), size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  Call call("cuMemFree");
  return call.in_context([&](Machine& /*gpu*/) { return call.release(address, call.device()); });
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned /*flags*/) {
  return Call("cuMemHostAlloc").in_context([&](Machine& gpu) {
    *address = from_key<void*>(gpu.memory.allocate(kHost, size));
    int64_t& most = gpu.activity.most_pinned_bytes;
    most = std::max(most, gpu.memory.pinned_bytes());
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* address) {
  Call call("cuMemFreeHost");
  return call.in_context([&](Machine& /*gpu*/) { return call.release(key(address), kHost); });
}

namespace {

// `from` is an address on the host, or null if the caller's was a wrong one.
CUresult copy_to_device(const Call& call, CUdeviceptr to, const char* from, size_t size,
                        uintptr_t stream) {
  char* target = machine().memory.on(call.device(), to, size);
  if (from == nullptr) return call.refuse("the source is not this context's, or is not pinned");
  if (target == nullptr) return call.refuse("the target is outside this context's allocations");
  return call.queue_copy(target, from, size, stream);
}

}  // namespace

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  Call call("cuMemcpyHtoDAsync");
  return call.on_stream(stream, [&](Machine& gpu, uintptr_t queue) {
    gpu.activity.uploaded_bytes += static_cast<int64_t>(size);
    return copy_to_device(call, to, gpu.memory.on(kHost, key(from), size), size, queue);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  Call call("cuMemcpyDtoDAsync");
  return call.on_stream(stream, [&](Machine& gpu, uintptr_t queue) {
    return copy_to_device(call, to, gpu.memory.on(call.device(), from, size), size, queue);
  });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  Call call("cuMemcpy2DAsync");
  return call.on_stream(stream, [&](Machine& gpu, uintptr_t queue) {
    const size_t width = copy->WidthInBytes;
    if (copy->srcMemoryType != CU_MEMORYTYPE_DEVICE ||
        copy->dstMemoryType != CU_MEMORYTYPE_DEVICE ||
        (copy->srcXInBytes | copy->srcY | copy->dstXInBytes | copy->dstY) != 0) {
      return call.refuse("the double copies only between device addresses, with no offsets");
    }
    if (width > std::min(copy->srcPitch, copy->dstPitch)) return call.refuse("the rows overlap");
    CUresult result = CUDA_SUCCESS;
    for (size_t row = 0; row < copy->Height && result == CUDA_SUCCESS; row++) {
      const char* from =
          gpu.memory.on(call.device(), copy->srcDevice + row * copy->srcPitch, width);
      result = copy_to_device(call, copy->dstDevice + row * copy->dstPitch, from, width, queue);
    }
    return result;
  });
}

// Like the real one, it does not wait for a non-blocking stream.
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  Call call("cuMemcpyDtoH");
  return call.on_stream(nullptr, [&](Machine& gpu, uintptr_t queue) {
    gpu.streams.wait(gpu.streams.record(queue));
    const char* source = gpu.memory.on(call.device(), from, size);
    if (source == nullptr) return call.refuse("the source is outside this context's allocations");
    std::memcpy(to, source, size);
    return CUDA_SUCCESS;
  });
}
