// Moves a batch's columns to GPU memory. All writes to the output are ordered on the caller's
// stream.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "gpu/route.h"
#include "gpu/staging.h"
#include "reading/reader.h"

namespace sampletrack::gpu {

class Uploader {
 public:
  Uploader(Reader& reader, const GpuOptions& options, int device_id, int threads);
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader();

  // A sample that has become unreadable since it was located is an error or, when masking, zeros
  // with its `valid` cleared. If the column `is_pinned`, it must be kept until the copies end.
  void upload(Batch& batch, size_t field, DevicePointer to, Stream stream, bool is_pinned);

  void upload_bytes(std::span<const std::byte> bytes, DevicePointer to, Stream stream);

 private:
  struct Piece;
  class Lane;

  void add_pieces(const Sample& sample, DevicePointer to, std::vector<Piece>& pieces);
  void upload_host_part(const Column& column, DevicePointer to, Stream stream, bool is_pinned);
  void upload_deferred(Batch& batch, size_t field, DevicePointer to, Stream stream);
  void transfer(std::span<const Piece> pieces, Stream stream);
  void transfer_again(const Deferred& deferred, Sample sample, DevicePointer to, Stream stream);
  void clear(DevicePointer to, int64_t bytes, Stream stream);
  void stage(int64_t bytes, DevicePointer to, Stream stream,
             const std::function<void(std::byte*)>& produce);

  Reader& reader_;
  int64_t chunk_bytes_;
  Context context_;
  // These two need the context to be current when they are made and destroyed.
  std::unique_ptr<Route> route_;
  std::unique_ptr<Staging> staging_;
  ThreadPool pool_;
};

}  // namespace sampletrack::gpu
