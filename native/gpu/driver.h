// The one place that calls the CUDA driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "gpu/library.h"

struct CUctx_st;
struct CUevent_st;
struct CUstream_st;

namespace sampletrack::gpu {

using DevicePointer = uint64_t;
using Stream = CUstream_st*;

struct DriverInfo {
  int version = 0;  // 12040 is CUDA 12.4
  std::vector<std::string> devices;
};

// Throws CudaError if there is no driver or no GPU.
DriverInfo describe_driver();

// For a thread of ours. While the program captures a CUDA graph, that thread's allocations and
// waits would otherwise fail, and spoil the graph.
void ignore_graph_captures();

// The device's primary context, which DALI and the frameworks share.
class Context {
 public:
  explicit Context(int device_id);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  std::string uuid() const;  // 16 bytes

  // Makes the context current on this thread. All that follows needs one, destructors included.
  class Scope {
   public:
    explicit Scope(const Context& context) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool entered_;
  };

 private:
  int device_ = 0;
  CUctx_st* context_ = nullptr;
};

class Event {
 public:
  Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void record(Stream stream);
  void wait() const;

 private:
  CUevent_st* event_ = nullptr;
};

// It does not wait for the default stream, nor that for it.
class OwnStream {
 public:
  OwnStream();
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  ~OwnStream();

  Stream get() const { return stream_; }
  // It sleeps, where waiting for the stream itself would spin.
  void wait();

 private:
  Event reached_;
  Stream stream_ = nullptr;
};

class PinnedMemory {
 public:
  explicit PinnedMemory(int64_t bytes);
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory();

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  void* data_ = nullptr;
};

class DeviceMemory {
 public:
  explicit DeviceMemory(int64_t bytes);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  DevicePointer data() const { return data_; }

 private:
  DevicePointer data_ = 0;
};

void copy_to_device(DevicePointer to, const std::byte* pinned, int64_t bytes, Stream stream);
void copy_on_device(DevicePointer to, DevicePointer from, int64_t bytes, Stream stream);

struct Rows {
  DevicePointer first;
  int64_t pitch;
};

void copy_rows_on_device(Rows to, Rows from, int64_t width, int64_t count, Stream stream);

// Waits for the stream first. Only diagnostics and tests use it.
void copy_to_host(std::byte* to, DevicePointer from, int64_t bytes, Stream stream);

}  // namespace sampletrack::gpu
