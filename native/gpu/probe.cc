#include "gpu/probe.h"

#include "gpu/uploader.h"

namespace sampletrack::gpu {

bool cufile_has_direct_path(int device_id) {
  const Context context(device_id);
  const Context::Scope scope(context);
  return GdsSession(context).has_direct_path();
}

std::string read_through_gpu(const DataOptions& data, GdsMode mode, int device_id) {
  const GpuOptions gpu(mode);
  ReaderOptions options;
  options.data = data;
  options.schedule.shuffle = false;
  options.read_ahead = 0;
  gpu.apply_to(options);
  Reader reader(options);
  Batch batch = reader.next();
  batch.columns.resize(1);

  const Context context(device_id);
  const Context::Scope scope(context);
  std::string bytes(batch.columns[0].bytes, '\0');
  const DeviceMemory output(std::ssize(bytes) + 1);
  Uploader uploader(reader, gpu, device_id, 1);
  uploader.upload(batch, {{output.data()}}, nullptr);
  copy_to_host(reinterpret_cast<std::byte*>(bytes.data()), output.data(), std::ssize(bytes),
               nullptr);
  return bytes;
}

}  // namespace sampletrack::gpu
