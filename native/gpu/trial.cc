#include "gpu/trial.h"

#include <fcntl.h>

#include "storage/local/descriptor.h"

namespace sampletrack::gpu {

std::optional<std::string> cufile_gap(const std::string& path, int device_id) {
  const Descriptor place(::open(path.c_str(), O_PATH | O_CLOEXEC));
  return open_cufile(Context(device_id)).gap(place.get());
}

TrialReader::TrialReader(const ReaderSpec& spec, int device_id)
    : gpu_(parse_gds_mode(spec.gds)),
      reader_(gpu_.deferring(spec.options())),
      uploader_(reader_, gpu_, device_id, spec.num_threads) {}

int64_t TrialReader::take() {
  batch_ = reader_.next();
  batch_.columns.resize(1);
  return batch_.columns[0].bytes;
}

void TrialReader::upload(DevicePointer to, Stream stream) {
  uploader_.upload(batch_, {{to}}, stream);
}

std::string read_through_gpu(const ReaderSpec& spec, int device_id) {
  const Context context(device_id);
  const Context::Scope scope(context);
  std::optional<DeviceMemory> output;  // It outlives the reader, which waits for its copies.
  TrialReader reader(spec, device_id);
  std::string bytes(reader.take(), '\0');
  const DevicePointer to = output.emplace(std::ssize(bytes) + 1).data();
  reader.upload(to, nullptr);
  copy_to_host(reinterpret_cast<std::byte*>(bytes.data()), to, std::ssize(bytes), nullptr);
  return bytes;
}

}  // namespace sampletrack::gpu
