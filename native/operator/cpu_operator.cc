// The CPU operator: it hands DALI the buffers that the samples were read into.
#include <cstring>

#include "gpu/route.h"
#include "operator/reader_operator.h"

namespace sampletrack {

class CpuReader : public ReaderOperator<dali::CPUBackend> {
 public:
  explicit CpuReader(const dali::OpSpec& spec) : CpuReader(spec, read_arguments(spec)) {}

  bool SetupImpl(std::vector<dali::OutputDesc>& /*outputs*/, const dali::Workspace& ws) override {
    take_batch(outputs_, ws);
    return false;
  }

  using dali::Operator<dali::CPUBackend>::RunImpl;

  void RunImpl(dali::Workspace& ws) override {
    int i = 0;
    for (const Column& column : batch_.columns) {
      auto& output = ws.Output<dali::CPUBackend>(i);
      // DALI asks for pinned memory when the GPU consumes the output, and ours is not pinned.
      if (output.is_pinned()) {
        copy(ws, i, std::span(column.host.get(), column.bytes));
      } else {
        output.ShareData(column.host, column.bytes, false, outputs_[i].shape, outputs_[i].type,
                         output.device_id(), output.order());
      }
      i++;
    }
    for (const Extra& extra : extras_.of(batch_)) copy(ws, i++, extra.bytes);
    finish_batch(ws);
  }

 private:
  CpuReader(const dali::OpSpec& spec, const ReaderSpec& given)
      : ReaderOperator(spec, given, options(given)) {}

  static ReaderOptions options(const ReaderSpec& given) {
    gpu::require_none_demanded(given.gds);
    return given.options();
  }

  void copy(dali::Workspace& ws, int i, std::span<const std::byte> contents) const {
    constexpr size_t kTaskBytes = 4 << 20;
    auto& output = ws.Output<dali::CPUBackend>(i);
    output.Resize(outputs_[i].shape, outputs_[i].type, dali::BatchContiguity::Contiguous);
    if (contents.empty()) return;
    auto* to = static_cast<std::byte*>(contiguous_raw_mutable_data(output));
    if (contents.size() <= kTaskBytes) {
      std::memcpy(to, contents.data(), contents.size());
      return;
    }
    for (size_t at = 0; at < contents.size(); at += kTaskBytes) {
      ws.GetThreadPool().AddWork([=](int /*thread*/) {
        std::memcpy(to + at, &contents[at], std::min(kTaskBytes, contents.size() - at));
      });
    }
    ws.GetThreadPool().RunAll();
  }

  std::vector<dali::OutputDesc> outputs_;
};

}  // namespace sampletrack

namespace dali {
DALI_REGISTER_OPERATOR(sampletrack__NumpyReader, sampletrack::CpuReader, CPU);
DALI_REGISTER_OPERATOR(sampletrack___Reader, sampletrack::CpuReader, CPU);
}  // namespace dali
