// The driver's functions for streams and events that DALI, CuPy and cuFile call.
#include "double/call.h"

using namespace gpu_double;

namespace {

// Asking does not make the work finish, unless the caller is evidently waiting in a loop.
CUresult poll(Machine& gpu, const Clock& clock, int& polls) {
  constexpr int kPatience = 10000;
  if (++polls % kPatience == 0) gpu.streams.wait(Clock(clock));
  return gpu.streams.has_passed(clock) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

}  // namespace

CUresult cuCtxSynchronize() {
  Call call("cuCtxSynchronize");
  return call.in_context([&](Machine& gpu) {
    gpu.streams.wait_for_device(call.device());
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int /*priority*/) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  Call call("cuStreamGetId");
  return call.in_context([&](Machine& /*gpu*/) {
    *id = call.resolve(stream);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamQuery(CUstream stream) {
  Call call("cuStreamQuery");
  return call.in_context([&](Machine& gpu) {
    thread_local int polls = 0;
    if (gpu.streams.device_of(call.resolve(stream)) < 0) return call.refuse("no such stream");
    return poll(gpu, gpu.streams.record(call.resolve(stream)), polls);
  });
}

CUresult cuEventQuery(CUevent event) {
  Call call("cuEventQuery");
  return call.anywhere([&](Machine& gpu) {
    Mark* mark = call.mark(event);
    return mark == nullptr ? call.refuse("no such event") : poll(gpu, mark->clock, mark->polls);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  Call call("cuStreamWaitEvent");
  return call.in_context([&](Machine& gpu) {
    const Mark* mark = call.mark(event);
    if (mark == nullptr || gpu.streams.device_of(call.resolve(stream)) < 0) {
      return call.refuse("no such stream or event");
    }
    gpu.streams.follow(call.resolve(stream), mark->clock);
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  Call call("cuLaunchHostFunc");
  return call.on_stream(stream, [&](Machine& /*gpu*/, uintptr_t queue) {
    return call.queue(queue, {.callback = [=] { function(argument); }});
  });
}
