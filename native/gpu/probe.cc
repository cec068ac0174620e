#include "gpu/probe.h"

#include <fcntl.h>

namespace sampletrack::gpu {
namespace {

ReaderOptions trial_options(const DataOptions& data, const GpuOptions& gpu, int batch_size,
                            int threads, const std::optional<Region>& region) {
  ReaderOptions options;
  options.region = region;
  if (region) options.batch.cut_fields = {0};
  options.data = data;
  options.schedule.shuffle = false;
  options.schedule.batch_size = batch_size;
  options.threads = threads;
  gpu.apply_to(options);
  return options;
}

}  // namespace

std::optional<std::string> cufile_gap(const std::string& path, int device_id) {
  const Descriptor place(::open(path.c_str(), O_PATH | O_CLOEXEC));
  return open_cufile(Context(device_id)).gap(place.get());
}

TrialReader::TrialReader(const DataOptions& data, GdsMode mode, int device_id, int batch_size,
                         int threads, const std::optional<Region>& region)
    : gpu_(mode),
      reader_(trial_options(data, gpu_, batch_size, threads, region)),
      uploader_(reader_, gpu_, device_id, threads) {}

int64_t TrialReader::take() {
  batch_ = reader_.next();
  batch_.columns.resize(1);
  return batch_.columns[0].bytes;
}

void TrialReader::upload(DevicePointer to, Stream stream) {
  uploader_.upload(batch_, {{to}}, stream);
}

std::string read_through_gpu(const DataOptions& data, GdsMode mode, int device_id) {
  const Context context(device_id);
  const Context::Scope scope(context);
  std::optional<DeviceMemory> output;  // It outlives the reader, which waits for its copies.
  TrialReader reader(data, mode, device_id, 1, 1);
  std::string bytes(reader.take(), '\0');
  const DevicePointer to = output.emplace(std::ssize(bytes) + 1).data();
  reader.upload(to, nullptr);
  copy_to_host(reinterpret_cast<std::byte*>(bytes.data()), to, std::ssize(bytes), nullptr);
  return bytes;
}

}  // namespace sampletrack::gpu
