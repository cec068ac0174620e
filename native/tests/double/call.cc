#include "double/call.h"

#include <cstring>
#include <string_view>
#include <utility>

namespace gpu_double {

CUresult Call::anywhere(const Body& body) {
  if (!machine().initialised) return refuse("cuInit has not succeeded");
  const auto failure = machine().enter(name_);
  return failure ? static_cast<CUresult>(failure->code) : body(machine());
}

CUresult Call::in_context(const Body& body) {
  const auto current = machine().current_device(name_);
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  device_ = *current;
  const CUresult result = anywhere(body);
  // A fault on the GPU ends its work, so nothing is in flight afterwards.
  if (result == CUDA_ERROR_ILLEGAL_ADDRESS) machine().streams.wait_for_device(device_);
  return result;
}

CUresult Call::on_stream(CUstream stream,
                         const std::function<CUresult(Machine&, uintptr_t)>& body) {
  return in_context([&](Machine& gpu) {
    const uintptr_t queue = resolve(stream);
    if (gpu.streams.device_of(queue) != device_) return refuse("the stream is not this context's");
    return body(gpu, queue);
  });
}

CUresult Call::refuse(const std::string& what) const {
  machine().violation(name_, what);
  return CUDA_ERROR_INVALID_VALUE;
}

uintptr_t Call::resolve(CUstream stream) const {
  constexpr uintptr_t kLastSpecial = 2;  // null, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD
  return key(stream) <= kLastSpecial ? machine().streams.default_of(device_) : key(stream);
}

Mark* Call::mark(CUevent event) const {
  const auto found = machine().events.find(key(event));
  return found == machine().events.end() ? nullptr : &found->second;
}

CUresult Call::queue(uintptr_t stream, Work work) const {
  if (!machine().streams.add(stream, std::move(work)))
    refuse("it races with another stream's copy");
  return CUDA_SUCCESS;
}

CUresult Call::queue_copy(char* to, const char* from, size_t size, uintptr_t stream) const {
  const Range source{from, size};
  // An earlier copy may still have to fill the source.
  const bool settled =
      machine().memory.on(kHost, key(from), size) != nullptr && !machine().streams.touches(source);
  auto run = [=, queued = settled ? std::string(from, size) : ""] {
    if (settled && queued != std::string_view(from, size)) {
      machine().violation("a copy", "its source was overwritten before it ran");
    }
    std::memcpy(to, from, size);
  };
  return queue(stream, {std::move(run), source, {to, size}});
}

CUresult Call::release(uint64_t address, int device) const {
  Machine& gpu = machine();
  const Allocation* found = gpu.memory.holding(address, 0);
  if (found == nullptr || found->address != address ||
      (found->device == kHost) != (device == kHost)) {
    return refuse("no such allocation");
  }
  const auto buffer = gpu.buffers.lower_bound(address);
  if (buffer != gpu.buffers.end() && buffer->first < address + found->size) {
    return refuse("the memory is still registered with cuFile");
  }
  if (gpu.streams.touches({found->bytes, found->size})) {
    refuse("a queued copy still needs the memory");
    gpu.streams.wait_for_device(device_);
  }
  gpu.memory.release(address);
  return CUDA_SUCCESS;
}

}  // namespace gpu_double
