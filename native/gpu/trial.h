// Reads to the GPU with no DALI, for `sampletrack doctor`, and for tests and benchmarks.
#pragma once

#include <optional>
#include <string>

#include "gpu/uploader.h"
#include "reading/reader_spec.h"

namespace sampletrack::gpu {

// Opens cuFile's driver, and says why it has no direct path to `path`, if it has none. Throws
// GdsError if it cannot be opened.
std::optional<std::string> cufile_gap(const std::string& path, int device_id);

// The operator's own reader and uploader, for the dataset's first field.
class TrialReader {
 public:
  TrialReader(const ReaderSpec& spec, int device_id);

  // Takes the next batch, and returns its size in bytes.
  int64_t take();
  void upload(DevicePointer to, Stream stream);

 private:
  GpuOptions gpu_;
  Reader reader_;
  Uploader uploader_;
  Batch batch_;
};

// The first batch, read to the GPU and copied back.
std::string read_through_gpu(const ReaderSpec& spec, int device_id);

}  // namespace sampletrack::gpu
