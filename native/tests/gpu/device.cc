#include "gpu/device.h"

#include <algorithm>

namespace sampletrack::test {

Device::Device(int id) : id_(id), context_(id) {
  constexpr unsigned kNonBlocking = 1;
  const gpu::Context::Scope scope(context_);
  int (*const create)(gpu::Stream*, unsigned) = driver_.require("cuStreamCreate");
  if (create(&stream_, kNonBlocking) != 0) throw gpu::CudaError("cuStreamCreate failed");
}

Device::~Device() {
  const gpu::Context::Scope scope(context_);
  int (*const destroy)(gpu::Stream) = driver_.find("cuStreamDestroy_v2");
  destroy(stream_);
  memory_.clear();
}

gpu::DevicePointer Device::allocate(int64_t bytes) {
  const gpu::Context::Scope scope(context_);
  return memory_.emplace_back(std::max<int64_t>(bytes, 1)).data();
}

std::string Device::download(gpu::DevicePointer from, int64_t bytes) const {
  const gpu::Context::Scope scope(context_);
  std::string contents(bytes, '\0');
  gpu::copy_to_host(reinterpret_cast<std::byte*>(contents.data()), from, bytes, stream_);
  return contents;
}

}  // namespace sampletrack::test
