// One call into the driver or the runtime, under the machine's lock.
#pragma once

#include <cuda.h>

#include <functional>
#include <mutex>
#include <string>

#include "double/machine.h"

namespace gpu_double {

constexpr uintptr_t kFirstContext = 0x1000;

class Call {
 public:
  using Body = std::function<CUresult(Machine&)>;

  explicit Call(const char* name) : name_(name), lock_(machine().mutex) {}

  CUresult anywhere(const Body& body);
  CUresult in_context(const Body& body);
  // `stream` may be one of the default stream's handles, and must be this context's.
  CUresult on_stream(CUstream stream, const std::function<CUresult(Machine&, uintptr_t)>& body);

  CUresult refuse(const std::string& what) const;
  int device() const { return device_; }

  uintptr_t resolve(CUstream stream) const;
  Mark* mark(CUevent event) const;

  CUresult queue(uintptr_t stream, Work work) const;
  // Between addresses on the host. A pinned source must keep its contents until the copy has run.
  CUresult queue_copy(char* to, const char* from, size_t size, uintptr_t stream) const;
  CUresult release(uint64_t address, int device) const;

 private:
  const char* name_;
  std::scoped_lock<std::mutex> lock_;
  int device_ = 0;
};

}  // namespace gpu_double
