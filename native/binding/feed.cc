// The reader with no DALI around it.
#include <bit>
#include <tuple>

#include "binding/binding.h"
#include "gpu/delivery.h"
#include "reading/extras.h"

namespace sampletrack {
namespace {

// What DALI's operators are for a pipeline: it hands over the reader's batches.
class Feed {
 public:
  Feed(const ReaderSpec& spec, std::optional<int> device) : extras_(spec) {
    if (!device) {
      gpu::require_none_demanded(spec.gds);
      reader_ = std::make_shared<Reader>(spec.options());
      return;
    }
    const gpu::GpuOptions options(gpu::parse_gds_mode(spec.gds));
    reader_ = std::make_shared<Reader>(options.deferring(spec.options()));
    delivery_ = std::make_shared<gpu::Delivery>(*reader_, options, *device, spec.num_threads);
  }
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  // A forked child would wait for ever for threads that it does not have.
  ~Feed() {
    if (reader_->is_own_process()) return;
    using Owners = std::vector<std::shared_ptr<void>>;
    std::ignore = std::make_unique<Owners>(Owners{reader_, delivery_, batch_}).release();
  }

  const std::shared_ptr<Reader>& reader() const { return reader_; }
  int64_t output_count() const {
    return static_cast<int64_t>(reader_->dataset().field_count()) + extras_.count();
  }

  // Whether batch `number` is now the held one. It gives up soon, so that Python sees its signals.
  bool reach(int64_t number) {
    reader_->require_own_process();
    while (taken_ <= number) {
      batch_ = nullptr;
      if (!reader_->is_ready({})) {
        const ReleasedGil unlocked;
        if (!reader_->is_ready(kInterruptPause)) return false;
      }
      batch_ = std::make_shared<Batch>(reader_->next());
      taken_++;
    }
    return true;
  }

  void seek(const Schedule& schedule, int64_t epoch, int64_t position) {
    reader_->require_own_process();
    reader_->seek(schedule, {epoch, position});
    batch_ = nullptr;
    taken_ = 0;
  }

  // On the host each output's values are an array, and on the GPU a shape and a type. Values that
  // are flat come with their samples' shapes.
  nb::list outputs() {
    const Batch& batch = *held();
    const int64_t size = std::ssize(batch.step.indices);
    const auto values = [this](const Buffer& host, const DType& dtype, const Shape& shape) {
      if (!delivery_) return nb::cast(array_of(host, dtype, shape));
      return nb::object(nb::make_tuple(shape, concat(dtype.kind, dtype.size)));
    };
    nb::list outputs;
    for (const Column& column : batch.columns) {
      const std::span<const int64_t> shapes(column.shapes);
      const auto rank = static_cast<int64_t>(column.rank);
      if (std::ranges::equal(shapes.subspan(rank), shapes.first(shapes.size() - rank))) {
        const Shape shape = with_first(size, shapes.first(rank));
        outputs.append(nb::make_tuple(values(column.host, column.dtype, shape), nb::none()));
        continue;
      }
      outputs.append(
          nb::make_tuple(values(column.host, column.dtype, {column.bytes / column.dtype.size}),
                         to_array(column.shapes, 'i', Shape{size, rank})));
    }
    for (const Extra& extra : extras_.of(batch)) {
      const Buffer copy = delivery_ ? nullptr : buffers_.take(std::ssize(extra.bytes));
      if (copy) std::ranges::copy(extra.bytes, copy.get());
      const Shape shape = with_first(size, extra.shape);
      outputs.append(nb::make_tuple(values(copy, extra.dtype, shape), nb::none()));
    }
    return outputs;
  }

  void fill(const std::vector<gpu::DevicePointer>& outputs, uintptr_t stream) {
    if (!delivery_ || std::ssize(outputs) != output_count()) throw ArgumentError("wrong outputs");
    const std::shared_ptr<Batch> batch = held();
    const ReleasedGil unlocked;
    delivery_->fill(*batch, outputs, std::bit_cast<gpu::Stream>(stream));
    size_t i = batch->columns.size();
    for (const Extra& extra : extras_.of(*batch)) {
      delivery_->fill(extra.bytes, outputs[i++], std::bit_cast<gpu::Stream>(stream));
    }
  }

  nb::tuple step() const {
    Batch& batch = *held();
    reader_->report_masked(batch);
    return step_tuple({batch.step, batch.own_shapes});
  }

  std::vector<nb::bytes> names(size_t output) const {
    const Dataset& dataset = reader_->dataset();
    const Field& field = dataset.field(output < dataset.field_count() ? output : 0);
    std::vector<nb::bytes> names;
    for (const int64_t index : held()->step.indices) {
      names.push_back(to_bytes(field.source_info(index)));
    }
    return names;
  }

 private:
  const std::shared_ptr<Batch>& held() const {
    if (!batch_) throw std::runtime_error("the reader was moved in the middle of a step");
    return batch_;
  }

  Extras extras_;
  BufferPool buffers_;  // for those
  std::shared_ptr<Reader> reader_;
  std::shared_ptr<gpu::Delivery> delivery_;
  std::shared_ptr<Batch> batch_;
  int64_t taken_ = 0;
};

}  // namespace

void bind_feed(nb::module_& module) {
  nb::class_<Feed>(module, "Feed")
      .def(
          "__init__",
          [](Feed* self, const nb::dict& arguments, std::optional<int> device) {
            const ReaderSpec spec = reader_spec(arguments);
            const Interruptible unlocked;
            std::construct_at(self, spec, device);
          },
          "arguments"_a, "device"_a.none())
      .def_prop_ro("reader", &Feed::reader)
      .def_prop_ro("output_count", &Feed::output_count)
      .def("reach", &Feed::reach, "number"_a)
      .def("seek", &Feed::seek, "schedule"_a, "epoch"_a, "position"_a)
      .def("outputs", &Feed::outputs)
      .def("fill", &Feed::fill, "outputs"_a, "stream"_a)
      .def("step", &Feed::step)
      .def("names", &Feed::names, "output"_a);
}

}  // namespace sampletrack
