#include "gpu/delivery.h"

#include <utility>
#include <vector>

namespace sampletrack::gpu {

Delivery::Delivery(Reader& reader, const GpuOptions& options, int device_id, int threads)
    : reader_(reader), context_(device_id), uploader_(reader, options, device_id, threads) {
  if (options.ahead_bytes == 0) return;
  const Context::Scope scope(context_);
  pinned_ = std::make_shared<Shelf<PinnedMemory>>(device_id, options.ahead_bytes);
  landings_ = std::make_shared<Shelf<Landing>>(device_id, options.ahead_bytes);
  stream_ = std::make_unique<OwnStream>();
  // The reader keeps the shelf, so none of its threads is ever the one to destroy it.
  reader.batch_reader().read_into([shelf = pinned_](int64_t bytes) -> Buffer {
    const auto block = bytes > 0 ? shelf->take(bytes) : nullptr;
    return block ? Buffer(block, block->data()) : nullptr;
  });
  reader.set_last_stage([this](Batch& batch) { land(batch); });
}

Delivery::~Delivery() {
  reader_.set_last_stage(nullptr);
  const Context::Scope scope(context_);
  stream_.reset();
}

void Delivery::land(Batch& batch) {
  ignore_graph_captures();
  const Context::Scope scope(context_);
  try {
    for (size_t field = 0; field < batch.columns.size(); field++) {
      Column& column = batch.columns[field];
      if (column.bytes == 0) continue;
      auto landing = landings_->take(column.bytes);
      if (!landing) {
        landings_->add(column.bytes);
        landing = landings_->take(column.bytes);
      }
      if (!landing) continue;
      column.landed = landing;
      landing->emptied.wait();
      const bool is_pinned = pinned_->has(column.host.get());
      uploader_.upload(batch, field, landing->memory.data(), stream_->get(), is_pinned);
      if (!is_pinned && column.host_bytes() > 0) pinned_->add(column.host_bytes());
    }
  } catch (...) {
    stream_->wait();  // The batch's memory is about to go back to the shelves.
    throw;
  }
  stream_->wait();
  for (Column& column : batch.columns) {
    if (column.landed) column.host = nullptr;
  }
}

void Delivery::fill(Batch& batch, std::span<const DevicePointer> outputs, Stream stream) {
  const Context::Scope scope(context_);
  for (size_t field = 0; field < batch.columns.size(); field++) {
    const Column& column = batch.columns[field];
    if (auto* landing = static_cast<Landing*>(column.landed.get())) {
      copy_on_device(outputs[field], landing->memory.data(), column.bytes, stream);
      landing->emptied.record(stream);
    } else {
      uploader_.upload(batch, field, outputs[field], stream, false);
    }
  }
}

void Delivery::fill(std::span<const std::byte> bytes, DevicePointer output, Stream stream) {
  uploader_.upload_bytes(bytes, output, stream);
}

}  // namespace sampletrack::gpu
