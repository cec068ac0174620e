// The backends made of the Reader and the Delivery alone, for machines and builds without DALI.
#include "gpu/backend.h"
#include "gpu/delivery.h"
#include "gpu/device.h"

namespace sampletrack::test {
namespace {

class ReaderBackend : public Backend {
 public:
  explicit ReaderBackend(const ReaderOptions& options) : reader_(options) {}

  void prepare(const std::vector<Region>& regions) override { batch_ = reader_.next(regions); }

  Result collect() override {
    Result result{{}, reader_.checkpoint().serialize()};
    for (size_t field = 0; field < batch_.columns.size(); field++) {
      const Column& column = batch_.columns[field];
      Output output{column.dtype.name(), {}, contents(field), {}};
      auto extents = column.shapes.begin();
      for (const int64_t index : batch_.step.indices) {
        const auto first = std::exchange(extents, extents + static_cast<int64_t>(column.rank));
        output.shapes.emplace_back(first, extents);
        output.source_info.push_back(reader_.dataset().field(field).source_info(index));
      }
      result.outputs.push_back(std::move(output));
    }
    for (size_t i = 0; i < 2; i++) {
      result.outputs.push_back({"", {}, contents(batch_.columns.size() + i), {}});
    }
    reader_.deliver(batch_);
    return result;
  }

  void restore(const std::string& checkpoint) override {
    reader_.restore(Checkpoint::parse(checkpoint));
  }

 protected:
  virtual std::string contents(size_t output) const = 0;

  // On the GPU, only the size holds for a field.
  std::span<const std::byte> host_bytes(size_t output) const {
    if (output == batch_.columns.size()) return std::as_bytes(std::span(batch_.step.indices));
    if (output > batch_.columns.size()) return std::as_bytes(std::span(batch_.step.valid));
    const Column& column = batch_.columns[output];
    return {column.host.get(), static_cast<size_t>(column.bytes)};
  }

  Reader reader_;
  Batch batch_;
};

class CpuBackend : public ReaderBackend {
 public:
  using ReaderBackend::ReaderBackend;

  void run() override {}

 private:
  std::string contents(size_t output) const override {
    const auto bytes = host_bytes(output);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

class GpuBackend : public ReaderBackend {
 public:
  GpuBackend(const ReaderOptions& options, const gpu::GpuOptions& gpu, int device)
      : ReaderBackend(options), device_(device), delivery_(reader_, gpu, device, options.threads) {}

  void prepare(const std::vector<Region>& regions) override {
    ReaderBackend::prepare(regions);
    outputs_.clear();
    for (size_t i = 0; i < batch_.columns.size() + 2; i++) {
      outputs_.push_back(device_.allocate(std::ssize(host_bytes(i))));
    }
  }

  void run() override {
    delivery_.fill(batch_, outputs_, device_.stream());
    for (size_t i = batch_.columns.size(); i < outputs_.size(); i++) {
      delivery_.fill(host_bytes(i), outputs_[i], device_.stream());
    }
  }

 private:
  std::string contents(size_t output) const override {
    return device_.download(outputs_[output], std::ssize(host_bytes(output)));
  }

  Device device_;
  gpu::Delivery delivery_;
  std::vector<gpu::DevicePointer> outputs_;
};

}  // namespace

std::unique_ptr<Backend> open_cpu(const ReaderOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

std::unique_ptr<Backend> open_gpu(const ReaderOptions& options, const std::string& gds,
                                  int device) {
  const gpu::GpuOptions gpu(gpu::parse_gds_mode(gds));
  return std::make_unique<GpuBackend>(gpu.deferring(options), gpu, device);
}

}  // namespace sampletrack::test
