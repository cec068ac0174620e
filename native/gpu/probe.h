// Reads to the GPU with no DALI, for `sampletrack doctor`, and for tests and benchmarks.
#pragma once

#include <optional>
#include <string>

#include "gpu/uploader.h"

namespace sampletrack::gpu {

// Opens cuFile's driver, and says why it has no direct path to `path`, if it has none. Throws
// GdsError if it cannot be opened.
std::optional<std::string> cufile_gap(const std::string& path, int device_id);

// The operator's own reader and uploader, for the dataset's first field, in index order.
class TrialReader {
 public:
  TrialReader(const DataOptions& data, GdsMode mode, int device_id, int batch_size, int threads,
              const std::optional<Region>& region = {});

  // Takes the next batch, and returns its size in bytes.
  int64_t take();
  void upload(DevicePointer to, Stream stream);

 private:
  GpuOptions gpu_;
  Reader reader_;
  Uploader uploader_;
  Batch batch_;
};

// The dataset's first sample, read to the GPU and copied back.
std::string read_through_gpu(const DataOptions& data, GdsMode mode, int device_id);

}  // namespace sampletrack::gpu
