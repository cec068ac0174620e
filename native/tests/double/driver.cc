// The CUDA driver's functions. cuda.h gives them C linkage and their versioned names.
#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "double/machine.h"

namespace gpu_double {
namespace {

constexpr char kUnwritten = '\xCD';
constexpr uintptr_t kFirstContext = 0x1000;

template <typename Pointer>
Pointer from_key(uintptr_t key) {
  return reinterpret_cast<Pointer>(key);  // NOLINT(performance-no-int-to-ptr)
}

// One call into the driver, under the machine's lock.
class Call {
 public:
  explicit Call(const char* name) : name_(name), lock_(machine().mutex) {}

  CUresult anywhere(const std::function<CUresult(Machine&)>& body) {
    if (!machine().initialised) return refuse("cuInit has not succeeded");
    const auto failure = machine().enter(name_);
    return failure ? static_cast<CUresult>(failure->code) : body(machine());
  }

  CUresult in_context(const std::function<CUresult(Machine&)>& body) {
    const auto current = machine().current_device(name_);
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    device_ = *current;
    const CUresult result = anywhere(body);
    // A fault on the GPU ends its work, so nothing is in flight afterwards.
    if (result == CUDA_ERROR_ILLEGAL_ADDRESS) machine().run_all_copies();
    return result;
  }

  CUresult refuse(const std::string& what) const {
    machine().violation(name_, what);
    return CUDA_ERROR_INVALID_VALUE;
  }

  int device() const { return device_; }

  Queue* queue(CUstream stream) const {
    const auto found = machine().streams.find(key(stream));
    if (found == machine().streams.end()) return nullptr;
    return stream == nullptr || found->second.device == device_ ? &found->second : nullptr;
  }

  Mark* mark(CUevent event) const {
    const auto found = machine().events.find(key(event));
    return found != machine().events.end() && found->second.device == device_ ? &found->second
                                                                              : nullptr;
  }

  CUresult queue_copy(CUdeviceptr to, const char* from, size_t size, CUstream stream) const {
    char* target = machine().device_bytes(to, size, device_);
    if (from == nullptr) return refuse("the source is not this context's, or is not pinned");
    if (target == nullptr) return refuse("the target is outside this context's allocations");
    if (queue(stream) == nullptr) return refuse("the stream is not this context's");
    queue(stream)->copies.push_back({target, from, std::string(from, size)});
    machine().activity.pending_copies++;
    return CUDA_SUCCESS;
  }

  void require_idle(const std::string& memory) const {
    if (!machine().has_copy_touching(memory.data(), memory.size())) return;
    refuse("a queued copy still needs the memory");
    machine().run_all_copies();
  }

 private:
  const char* name_;
  std::scoped_lock<std::mutex> lock_;
  int device_ = 0;
};

}  // namespace
}  // namespace gpu_double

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
  *version = 12040;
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
    context_stack().push_back(device);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  Call call("cuCtxPopCurrent");
  return call.in_context([&](Machine& /*gpu*/) {
    *context = from_key<CUcontext>(kFirstContext + call.device());
    context_stack().pop_back();
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  Call call("cuStreamCreate");
  return call.in_context([&](Machine& gpu) {
    *stream = from_key<CUstream>(gpu.next_handle());
    gpu.streams[key(*stream)].device = call.device();
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  Call call("cuStreamSynchronize");
  return call.in_context([&](Machine& gpu) {
    if (call.queue(stream) == nullptr) return call.refuse("the stream is not this context's");
    gpu.run_copies(*call.queue(stream));
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  Call call("cuStreamDestroy");
  return call.in_context([&](Machine& gpu) {
    if (stream == nullptr || call.queue(stream) == nullptr) return call.refuse("no such stream");
    gpu.run_copies(*call.queue(stream));
    gpu.streams.erase(key(stream));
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
  return call.in_context([&](Machine& /*gpu*/) {
    const Queue* queue = call.queue(stream);
    Mark* mark = call.mark(event);
    if (queue == nullptr || mark == nullptr) return call.refuse("no such stream or event");
    mark->stream = key(stream);
    mark->position = queue->finished + std::ssize(queue->copies);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  Call call("cuEventSynchronize");
  return call.in_context([&](Machine& gpu) {
    const Mark* mark = call.mark(event);
    if (mark == nullptr) return call.refuse("no such event");
    const auto queue = gpu.streams.find(mark->stream);
    if (queue != gpu.streams.end()) gpu.run_copies(queue->second, mark->position);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy(CUevent event) {
  Call call("cuEventDestroy");
  return call.in_context([&](Machine& gpu) {
    return gpu.events.erase(key(event)) == 1 ? CUDA_SUCCESS : call.refuse("no such event");
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  Call call("cuMemAlloc");
  return call.in_context([&](Machine& gpu) {
    if (size == 0) return call.refuse("the size is 0");
    // The driver promises an alignment of 256 bytes, so that is all that it gives.
    *address = gpu.next_address + 256;
    gpu.next_address += 1ULL << 32;
    gpu.device_memory.emplace(*address, Allocation{call.device(), std::string(size, kUnwritten)});
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  Call call("cuMemFree");
  return call.in_context([&](Machine& gpu) {
    const auto found = gpu.device_memory.find(address);
    if (found == gpu.device_memory.end()) return call.refuse("no such allocation");
    const auto buffer = gpu.buffers.lower_bound(address);
    if (buffer != gpu.buffers.end() && buffer->first < address + found->second.bytes.size()) {
      return call.refuse("the memory is still registered with cuFile");
    }
    call.require_idle(found->second.bytes);
    gpu.device_memory.erase(found);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned /*flags*/) {
  return Call("cuMemHostAlloc").in_context([&](Machine& gpu) {
    // A string this long keeps its address when it is moved.
    std::string bytes(std::max(size, sizeof(std::string)), kUnwritten);
    *address = bytes.data();
    gpu.pinned_memory.emplace(key(*address), std::move(bytes));
    int64_t total = 0;
    for (const auto& [start, memory] : gpu.pinned_memory) total += std::ssize(memory);
    gpu.activity.most_pinned_bytes = std::max(gpu.activity.most_pinned_bytes, total);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* address) {
  Call call("cuMemFreeHost");
  return call.in_context([&](Machine& gpu) {
    const auto found = gpu.pinned_memory.find(key(address));
    if (found == gpu.pinned_memory.end()) return call.refuse("no such allocation");
    call.require_idle(found->second);
    gpu.pinned_memory.erase(found);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  Call call("cuMemcpyHtoDAsync");
  return call.in_context([&](Machine& gpu) {
    gpu.activity.uploaded_bytes += static_cast<int64_t>(size);
    const auto* pinned = gpu.is_pinned(from, size) ? static_cast<const char*>(from) : nullptr;
    return call.queue_copy(to, pinned, size, stream);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  Call call("cuMemcpyDtoDAsync");
  return call.in_context([&](Machine& gpu) {
    return call.queue_copy(to, gpu.device_bytes(from, size, call.device()), size, stream);
  });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  Call call("cuMemcpy2DAsync");
  return call.in_context([&](Machine& gpu) {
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
          gpu.device_bytes(copy->srcDevice + row * copy->srcPitch, width, call.device());
      result = call.queue_copy(copy->dstDevice + row * copy->dstPitch, from, width, stream);
    }
    return result;
  });
}

// It waits for no stream, as a real one does not wait for a non-blocking stream.
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  Call call("cuMemcpyDtoH");
  return call.in_context([&](Machine& gpu) {
    const char* source = gpu.device_bytes(from, size, call.device());
    if (source == nullptr) return call.refuse("the source is outside this context's allocations");
    std::memcpy(to, source, size);
    return CUDA_SUCCESS;
  });
}
