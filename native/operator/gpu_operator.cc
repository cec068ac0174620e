// The GPU operator: DALI allocates the outputs, and they are filled on DALI's stream.
#include "gpu/delivery.h"
#include "operator/reader_operator.h"

namespace sampletrack {

class GpuReader : public ReaderOperator<dali::GPUBackend> {
 public:
  explicit GpuReader(const dali::OpSpec& spec) : GpuReader(spec, read_arguments(spec)) {}

  bool SetupImpl(std::vector<dali::OutputDesc>& outputs, const dali::Workspace& ws) override {
    // The workspace knows the device even when the pipeline was given none.
    if (!delivery_) {
      delivery_ = std::make_unique<gpu::Delivery>(*reader_, gpu_, ws.output_order().device_id(),
                                                  num_threads_);
    }
    take_batch(outputs, ws);
    return true;
  }

  void RunImpl(dali::Workspace& ws) override {
    std::vector<gpu::DevicePointer> outputs(ws.NumOutput());
    for (int i = 0; i < ws.NumOutput(); i++) {
      auto& output = ws.Output<dali::GPUBackend>(i);
      outputs[i] = reinterpret_cast<gpu::DevicePointer>(contiguous_raw_mutable_data(output));
    }
    delivery_->fill(batch_, outputs, ws.stream());
    size_t i = batch_.columns.size();
    for (const Extra& extra : extras_.of(batch_)) {
      delivery_->fill(extra.bytes, outputs[i++], ws.stream());
    }
    finish_batch(ws);
  }

 private:
  GpuReader(const dali::OpSpec& spec, const ReaderSpec& given)
      : GpuReader(spec, given, gpu::GpuOptions(gpu::parse_gds_mode(given.gds))) {}

  GpuReader(const dali::OpSpec& spec, const ReaderSpec& given, const gpu::GpuOptions& gpu)
      : ReaderOperator(spec, given, gpu.deferring(given.options())), gpu_(gpu) {}

  gpu::GpuOptions gpu_;
  std::unique_ptr<gpu::Delivery> delivery_;
};

}  // namespace sampletrack

namespace dali {
DALI_REGISTER_OPERATOR(sampletrack__NumpyReader, sampletrack::GpuReader, GPU);
DALI_REGISTER_OPERATOR(sampletrack___Reader, sampletrack::GpuReader, GPU);
}  // namespace dali
