// The backends made of the shipped operators, driven as DALI's executor drives them. A whole
// pipeline cannot run on the double, because DALI links the CUDA runtime statically.
#include "dali/pipeline/operator/checkpointing/op_checkpoint.h"
#include "dali/pipeline/operator/operator.h"
#include "dali/plugin/plugin_manager.h"
#include "gpu/backend.h"
#include "gpu/device.h"

namespace sampletrack::test {
namespace {

using dali::CPUBackend;
using dali::GPUBackend;
using dali::TensorList;

void add_region(const ReaderOptions& options, const Region& region, dali::OpSpec& spec) {
  constexpr std::array kPolicies{"error", "pad", "trim_to_shape"};
  spec.AddArg("out_of_bounds_policy", kPolicies.at(static_cast<size_t>(region.bounds)));
  spec.AddArg("roi_fields", options.batch.cut_fields);
  if (!region.axes.empty()) spec.AddArg("roi_axes", region.axes);
  if (options.per_sample_regions) {
    spec.AddArgumentInput("roi_start", "starts").AddArgumentInput("roi_shape", "shapes");
  } else {
    spec.AddArg("roi_start", region.start).AddArg("roi_shape", region.shape);
  }
}

dali::OpSpec describe(const ReaderOptions& options, const std::string& device) {
  static std::once_flag loaded;
  std::call_once(loaded, [] { dali::PluginManager::LoadLibrary(PLUGIN_PATH); });
  const ScheduleOptions& schedule = options.schedule;
  dali::OpSpec spec("sampletrack__NumpyReader");
  spec.AddArg("device", device)
      .AddArg("max_batch_size", static_cast<int>(schedule.batch_size))
      .AddArg("num_threads", options.threads)
      .AddArg("file_root", options.data.file_root.value_or("."))
      .AddArg("rows", options.data.rows)
      .AddArg("seed", schedule.seed)
      .AddArg("shuffle", schedule.shuffle)
      .AddArg("shard_id", static_cast<int>(schedule.shard_id))
      .AddArg("num_shards", static_cast<int>(schedule.num_shards))
      .AddArg("pad_last_batch", schedule.last_batch != LastBatch::kFill)
      .AddArg("drop_last", schedule.last_batch == LastBatch::kDrop)
      .AddArg("on_error", options.batch.mask_errors ? "mask" : "raise")
      .AddArg("fill_value", options.batch.fill_value(0))
      .AddArg("use_o_direct", options.access.caching == Caching::kDirect)
      .AddArg("return_index", true)
      .AddArg("return_valid", true);
  if (options.data.fields) spec.AddArg("fields", *options.data.fields);
  if (options.region) add_region(options, *options.region, spec);
  const auto storage = device == "gpu" ? dali::StorageDevice::GPU : dali::StorageDevice::CPU;
  const int outputs = spec.GetSchema().CalculateOutputs(spec);
  for (int i = 0; i < outputs; i++) spec.AddOutput(concat("output", i), storage);
  return spec;
}

std::shared_ptr<TensorList<CPUBackend>> argument_input(const std::vector<Region>& regions,
                                                       std::vector<int> Region::* values) {
  auto list = std::make_shared<TensorList<CPUBackend>>();
  const auto count = static_cast<int>(regions.size());
  list->set_pinned(false);
  list->Resize(dali::uniform_list_shape(count, {std::ssize(regions[0].*values)}), DALI_INT32);
  for (int i = 0; i < count; i++) {
    std::ranges::copy(regions[i].*values, list->mutable_tensor<int>(i));
  }
  return list;
}

template <typename Storage>
class OperatorBackend : public Backend {
 public:
  OperatorBackend(const dali::OpSpec& spec, std::unique_ptr<Device> device)
      : device_(std::move(device)), operator_(dali::InstantiateOperator(spec)) {}

  void prepare(const std::vector<Region>& regions) override {
    const dali::OpSpec& spec = operator_->GetSpec();
    workspace_ = {};
    if (!regions.empty()) {
      workspace_.AddArgumentInput("roi_start", argument_input(regions, &Region::start));
      workspace_.AddArgumentInput("roi_shape", argument_input(regions, &Region::shape));
    }
    for (int i = 0; i < spec.NumOutput(); i++) {
      auto output = std::make_shared<TensorList<Storage>>();
      output->set_pinned(false);
      workspace_.AddOutput(std::move(output));
    }
    workspace_.SetBatchSizes(spec.GetArgument<int>("max_batch_size"));
    if (device_) workspace_.set_output_order({device_->stream(), device_->id()});
    std::vector<dali::OutputDesc> outputs;
    if (!operator_->Setup(outputs, workspace_)) return;
    for (int i = 0; i < spec.NumOutput(); i++) allocate(workspace_.Output<Storage>(i), outputs[i]);
  }

  void run() override { operator_->Run(workspace_); }

  Result collect() override {
    dali::OpCheckpoint saved("reader");
    operator_->SaveState(saved, workspace_.output_order());
    Result result{{}, operator_->SerializeCheckpoint(saved)};
    for (int i = 0; i < workspace_.NumOutput(); i++) {
      const auto& list = workspace_.Output<Storage>(i);
      Output output{std::string(list.type_info().name()), {}, contents(list), {}};
      for (int slot = 0; slot < list.num_samples(); slot++) {
        const auto shape = list.tensor_shape_span(slot);
        output.shapes.emplace_back(shape.begin(), shape.end());
        output.source_info.push_back(list.GetMeta(slot).GetSourceInfo());
      }
      result.outputs.push_back(std::move(output));
    }
    return result;
  }

  void restore(const std::string& checkpoint) override {
    dali::OpCheckpoint saved("reader");
    operator_->DeserializeCheckpoint(saved, checkpoint);
    operator_->RestoreState(saved);
  }

 private:
  void allocate(TensorList<Storage>& list, const dali::OutputDesc& output) {
    if (!device_) return list.Resize(output.shape, output.type);
    const auto element_size =
        static_cast<int64_t>(dali::TypeTable::GetTypeInfo(output.type).size());
    const int64_t bytes = output.shape.num_elements() * element_size;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    auto* address = reinterpret_cast<void*>(device_->allocate(bytes));
    list.ShareData(std::shared_ptr<void>(address, [](void* /*the device's*/) {}), bytes, false,
                   output.shape, output.type, device_->id());
  }

  std::string contents(const TensorList<Storage>& list) const {
    const auto bytes = static_cast<int64_t>(list.shape().num_elements() * list.type_info().size());
    if (bytes == 0) return "";
    const void* data = contiguous_raw_data(list);
    return device_ ? device_->download(reinterpret_cast<gpu::DevicePointer>(data), bytes)
                   : std::string(static_cast<const char*>(data), bytes);
  }

  std::unique_ptr<Device> device_;  // null on the CPU
  dali::Workspace workspace_;
  std::unique_ptr<dali::OperatorBase> operator_;
};

}  // namespace

std::unique_ptr<Backend> open_cpu(const ReaderOptions& options) {
  return std::make_unique<OperatorBackend<CPUBackend>>(describe(options, "cpu"), nullptr);
}

std::unique_ptr<Backend> open_gpu(const ReaderOptions& options, const std::string& gds,
                                  int device) {
  dali::OpSpec spec = describe(options, "gpu");
  spec.AddArg("gds", gds);
  return std::make_unique<OperatorBackend<GPUBackend>>(spec, std::make_unique<Device>(device));
}

}  // namespace sampletrack::test
