#include "gpu/driver.h"

#include <cuda.h>

#include <array>
#include <memory>

namespace sampletrack::gpu {
namespace {

// The names are the exported ones, which cuda.h reaches through macros.
struct Driver : Library {
  Driver() : Library("SAMPLETRACK_LIBCUDA", {"libcuda.so.1"}) { check(init(0), "cuInit"); }

  void check(CUresult result, const char* call) const {
    if (result == CUDA_SUCCESS) return;
    const char* text = nullptr;
    error_string(result, &text);
    throw CudaError(concat(call, " failed: ", text ? text : "unknown error", " (CUDA error ",
                           static_cast<int>(result), ")"));
  }

  decltype(cuInit)* const init = require("cuInit");
  decltype(cuGetErrorString)* const error_string = require("cuGetErrorString");
  decltype(cuDriverGetVersion)* const version = require("cuDriverGetVersion");
  decltype(cuDeviceGetCount)* const device_count = require("cuDeviceGetCount");
  decltype(cuDeviceGet)* const device = require("cuDeviceGet");
  decltype(cuDeviceGetName)* const device_name = require("cuDeviceGetName");
  CUresult (*const device_uuid)(CUuuid*, CUdevice) = find("cuDeviceGetUuid_v2");
  decltype(cuDevicePrimaryCtxRetain)* const retain = require("cuDevicePrimaryCtxRetain");
  decltype(cuDevicePrimaryCtxRelease)* const release = require("cuDevicePrimaryCtxRelease_v2");
  decltype(cuCtxPushCurrent)* const push = require("cuCtxPushCurrent_v2");
  decltype(cuCtxPopCurrent)* const pop = require("cuCtxPopCurrent_v2");
  decltype(cuEventCreate)* const create_event = require("cuEventCreate");
  decltype(cuEventDestroy)* const destroy_event = require("cuEventDestroy_v2");
  decltype(cuEventRecord)* const record_event = require("cuEventRecord");
  decltype(cuEventSynchronize)* const wait_event = require("cuEventSynchronize");
  decltype(cuStreamCreate)* const create_stream = require("cuStreamCreate");
  decltype(cuStreamDestroy)* const destroy_stream = require("cuStreamDestroy_v2");
  decltype(cuStreamSynchronize)* const wait_stream = require("cuStreamSynchronize");
  CUresult (*const exchange_capture_mode)(CUstreamCaptureMode*) =
      find("cuThreadExchangeStreamCaptureMode");
  decltype(cuMemHostAlloc)* const allocate_pinned = require("cuMemHostAlloc");
  decltype(cuMemFreeHost)* const free_pinned = require("cuMemFreeHost");
  decltype(cuMemAlloc)* const allocate = require("cuMemAlloc_v2");
  decltype(cuMemFree)* const free = require("cuMemFree_v2");
  decltype(cuMemcpyHtoDAsync)* const to_device = require("cuMemcpyHtoDAsync_v2");
  decltype(cuMemcpyDtoDAsync)* const on_device = require("cuMemcpyDtoDAsync_v2");
  decltype(cuMemcpy2DAsync)* const rows_on_device = require("cuMemcpy2DAsync_v2");
  decltype(cuMemcpyDtoH)* const to_host = require("cuMemcpyDtoH_v2");
};

// Never destroyed, because pipelines may outlive static objects at exit.
const Driver& driver() {
  static const Driver* const loaded = std::make_unique<Driver>().release();
  return *loaded;
}

void check(CUresult result, const char* call) { driver().check(result, call); }

}  // namespace

DriverInfo describe_driver() {
  DriverInfo info;
  int count = 0;
  check(driver().version(&info.version), "cuDriverGetVersion");
  check(driver().device_count(&count), "cuDeviceGetCount");
  if (count == 0) throw CudaError("the driver reports no GPU");
  for (int i = 0; i < count; i++) {
    CUdevice device = 0;
    std::array<char, 256> name{};
    check(driver().device(&device, i), "cuDeviceGet");
    check(driver().device_name(name.data(), name.size() - 1, device), "cuDeviceGetName");
    info.devices.emplace_back(name.data());
  }
  return info;
}

Context::Context(int device_id) {
  check(driver().device(&device_, device_id), "cuDeviceGet");
  check(driver().retain(&context_, device_), "cuDevicePrimaryCtxRetain");
}

Context::~Context() { driver().release(device_); }

std::string Context::uuid() const {
  CUuuid uuid{};
  if (driver().device_uuid == nullptr) throw CudaError("the driver is too old to name its GPUs");
  check(driver().device_uuid(&uuid, device_), "cuDeviceGetUuid");
  return {uuid.bytes, sizeof(uuid.bytes)};
}

// A failure here shows in the next call, which can throw.
Context::Scope::Scope(const Context& context) noexcept
    : entered_(driver().push(context.context_) == CUDA_SUCCESS) {}

Context::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (entered_) driver().pop(&popped);
}

Event::Event() {
  check(driver().create_event(&event_, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC),
        "cuEventCreate");
}

// Waiting first lets the owner free the memory that the event guards.
Event::~Event() {
  driver().wait_event(event_);
  driver().destroy_event(event_);
}

void Event::record(Stream stream) { check(driver().record_event(event_, stream), "cuEventRecord"); }
void Event::wait() const { check(driver().wait_event(event_), "cuEventSynchronize"); }

void ignore_graph_captures() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (driver().exchange_capture_mode != nullptr) driver().exchange_capture_mode(&mode);
}

OwnStream::OwnStream() {
  check(driver().create_stream(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
}

OwnStream::~OwnStream() { driver().destroy_stream(stream_); }

void OwnStream::wait() {
  reached_.record(stream_);
  reached_.wait();
}

PinnedMemory::PinnedMemory(int64_t bytes) {
  check(driver().allocate_pinned(&data_, bytes, 0), "cuMemHostAlloc");
}

PinnedMemory::~PinnedMemory() { driver().free_pinned(data_); }

DeviceMemory::DeviceMemory(int64_t bytes) {
  CUdeviceptr pointer = 0;
  check(driver().allocate(&pointer, bytes), "cuMemAlloc");
  data_ = pointer;
}

DeviceMemory::~DeviceMemory() { driver().free(data_); }

void copy_to_device(DevicePointer to, const std::byte* pinned, int64_t bytes, Stream stream) {
  check(driver().to_device(to, pinned, bytes, stream), "cuMemcpyHtoDAsync");
}

void copy_on_device(DevicePointer to, DevicePointer from, int64_t bytes, Stream stream) {
  check(driver().on_device(to, from, bytes, stream), "cuMemcpyDtoDAsync");
}

void copy_rows_on_device(Rows to, Rows from, int64_t width, int64_t count, Stream stream) {
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = from.first;
  copy.srcPitch = from.pitch;
  copy.dstDevice = to.first;
  copy.dstPitch = to.pitch;
  copy.WidthInBytes = width;
  copy.Height = count;
  const CUresult result = driver().rows_on_device(&copy, stream);
  if (result != CUDA_ERROR_INVALID_VALUE) return check(result, "cuMemcpy2DAsync");
  // The driver may refuse a pitch that cuMemAllocPitch did not choose.
  for (int64_t row = 0; row < count; row++) {
    copy_on_device(to.first + row * to.pitch, from.first + row * from.pitch, width, stream);
  }
}

void copy_to_host(std::byte* to, DevicePointer from, int64_t bytes, Stream stream) {
  check(driver().wait_stream(stream), "cuStreamSynchronize");
  if (bytes > 0) check(driver().to_host(to, from, bytes), "cuMemcpyDtoH");
}

}  // namespace sampletrack::gpu
