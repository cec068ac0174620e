// Brings a reader's batches to the GPU before they are asked for, and then to their outputs.
#pragma once

#include <memory>
#include <span>

#include "gpu/shelf.h"
#include "gpu/uploader.h"

namespace sampletrack::gpu {

// It must be made before the reader's first batch, and destroyed before the reader.
class Delivery {
 public:
  Delivery(Reader& reader, const GpuOptions& options, int device_id, int threads);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery();

  // `outputs` has one dense output for each column, and all writes are ordered on `stream`. A
  // column that had no room on the GPU is read now, which may mask samples or throw.
  void fill(Batch& batch, std::span<const DevicePointer> outputs, Stream stream);
  void fill(std::span<const std::byte> bytes, DevicePointer output, Stream stream);

 private:
  // Where a column waits on the GPU.
  struct Landing {
    explicit Landing(int64_t bytes) : memory(bytes) {}

    DeviceMemory memory;
    Event emptied;  // Last, so that its destructor has waited before the memory is freed.
  };

  // The reader's last stage, on its own thread.
  void land(Batch& batch);

  Reader& reader_;
  Context context_;
  Uploader uploader_;
  std::shared_ptr<Shelf<PinnedMemory>> pinned_;
  std::shared_ptr<Shelf<Landing>> landings_;
  std::unique_ptr<OwnStream> stream_;
};

}  // namespace sampletrack::gpu
