// What DALI lends an operator: a stream and output memory.
#pragma once

#include <deque>
#include <string>

#include "gpu/driver.h"

namespace sampletrack::test {

// It leaves no context current, so the code under test has to bring its own.
class Device {
 public:
  explicit Device(int id);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  int id() const { return id_; }
  gpu::Stream stream() const { return stream_; }

  // The memory lasts as long as the device.
  gpu::DevicePointer allocate(int64_t bytes);

  // Waits for this stream and no other.
  std::string download(gpu::DevicePointer from, int64_t bytes) const;

 private:
  int id_;
  gpu::Context context_;
  gpu::Library driver_{"SAMPLETRACK_LIBCUDA", {"libcuda.so.1"}};
  gpu::Stream stream_ = nullptr;
  std::deque<gpu::DeviceMemory> memory_;
};

}  // namespace sampletrack::test
