// The Python binding. Paths and names cross as bytes, since they need not be UTF-8.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <numeric>

#include "binding/released_gil.h"
#include "core/foreign.h"
#include "core/order.h"
#include "core/unicode.h"
#include "gpu/probe.h"
#include "reading/reader.h"
#include "reading/sample_reader.h"
#include "reading/survey.h"

namespace sampletrack {
namespace {

namespace nb = nanobind;

using Indices = nb::ndarray<int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstIndices = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Unlocked = nb::call_guard<ReleasedGil>;

std::string text(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

std::optional<std::string> text(const std::optional<nb::bytes>& bytes) {
  return bytes ? std::optional(text(*bytes)) : std::nullopt;
}

std::optional<std::vector<std::string>> text(const std::optional<std::vector<nb::bytes>>& list) {
  if (!list) return std::nullopt;
  std::vector<std::string> texts;
  for (const auto& bytes : *list) texts.push_back(text(bytes));
  return texts;
}

// An array of `data`, which lives inside `owner`.
template <typename Owner>
nb::object to_array(std::unique_ptr<Owner> owner, void* data, const DType& dtype,
                    const Shape& shape) {
  using Code = nb::dlpack::dtype_code;
  Code code = dtype.kind == 'i' ? Code::Int : Code::UInt;
  if (dtype.kind == 'f') code = Code::Float;
  if (dtype.kind == 'b') code = Code::Bool;
  const std::vector<size_t> extents(shape.begin(), shape.end());
  const nb::capsule keeper(owner.release(), [](void* pointer) noexcept {
    std::default_delete<Owner>()(static_cast<Owner*>(pointer));
  });
  const nb::dlpack::dtype type{static_cast<uint8_t>(code), static_cast<uint8_t>(dtype.size * 8), 1};
  return nb::cast(
      nb::ndarray<nb::numpy>(data, extents.size(), extents.data(), keeper, nullptr, type));
}

template <typename T>
nb::object to_array(std::vector<T> values, char kind) {
  auto owner = std::make_unique<std::vector<T>>(std::move(values));
  T* data = owner->data();
  const Shape shape{std::ssize(*owner)};
  return to_array(std::move(owner), data, {kind, sizeof(T)}, shape);
}

struct OpenDataset {
  OpenDataset(const DataOptions& options, bool collect)
      : problems(collect), dataset(options, {.may_stream = true}, problems) {}

  const Catalog& catalog() const { return dataset.catalog(); }
  void check(size_t field, int64_t index) const {
    if (field < catalog().fields().size() && index >= 0 && index < catalog().size()) return;
    throw std::out_of_range(concat("there is no sample ", index, " of field ", field));
  }

  // Empty for a stack that `problems` has already left out.
  std::optional<FileSurvey> survey(size_t f, int64_t file) const {
    const Field& field = catalog().fields().at(f);
    if (file < 0 || file >= field.names.size()) throw ArgumentError("there is no file ", file);
    const bool unused = field.stacked && field.starts[file + 1] == field.starts[file];
    if (unused && !field.is_empty_stack(file)) return std::nullopt;
    return FileSurvey(dataset, f, file);
  }

  // As pairs of field and file.
  std::vector<std::pair<size_t, int64_t>> empty_stacks() const {
    std::vector<std::pair<size_t, int64_t>> found;
    for (size_t f = 0; f < catalog().fields().size(); f++) {
      const Field& field = catalog().fields()[f];
      for (int64_t file = 0; file < std::ssize(field.stacks); file++) {
        if (field.is_empty_stack(file)) found.emplace_back(f, file);
      }
    }
    return found;
  }

  Problems problems;
  Dataset dataset;
};

void bind_dataset(nb::module_& module) {
  using Name = std::optional<nb::bytes>;
  using NameList = std::optional<std::vector<nb::bytes>>;
  const nb::class_<DataOptions> opaque(module, "DataOptions");
  module.def(
      "data_options",
      [](const Name& root, const NameList& files, const Name& list, const Name& filter,
         const NameList& fields, bool rows) {
        return DataOptions{text(root), text(files), text(list), text(filter), text(fields), rows};
      },
      nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
      nb::arg());

  module.def("decomposed", [](const nb::bytes& name) { return to_bytes(decomposed(text(name))); });
  module.def("foreign_format", [](const nb::bytes& start) { return foreign_format(text(start)); });

  nb::class_<OpenDataset>(module, "Dataset", nb::is_weak_referenceable())
      .def(nb::init<const DataOptions&, bool>(), Unlocked())
      .def_prop_ro("size", [](const OpenDataset& self) { return self.catalog().size(); })
      .def_prop_ro("fingerprint",
                   [](const OpenDataset& self) { return self.catalog().fingerprint(); })
      .def_prop_ro("problems", [](const OpenDataset& self) { return self.problems.found(); })
      .def("file_count",
           [](const OpenDataset& self, size_t field) {
             return self.catalog().fields().at(field).names.size();
           })
      .def("source_info",
           [](const OpenDataset& self, int64_t index) {
             self.check(0, index);
             return to_bytes(self.catalog().fields()[0].source_info(index));
           })
      .def("index_of", [](const OpenDataset& self,
                          const nb::bytes& name) { return self.catalog().index_of(text(name)); })
      .def("read",
           [](const OpenDataset& self, size_t field, int64_t index) {
             self.check(field, index);
             auto sample = [&] {
               const ReleasedGil unlocked;
               return std::make_unique<LoadedSample>(load_sample(self.dataset, field, index));
             }();
             const LoadedSample& loaded = *sample;
             return to_array(std::move(sample), loaded.data.get(), loaded.dtype, loaded.shape);
           })
      .def("stack_of",
           [](const OpenDataset& self, size_t field, int64_t index) {
             self.check(field, index);
             const Field& files = self.catalog().fields()[field];
             return files.stacked ? std::optional(files.place(index).file) : std::nullopt;
           })
      .def("empty_stacks", &OpenDataset::empty_stacks)
      .def("survey", &OpenDataset::survey, Unlocked(), nb::keep_alive<0, 1>());

  nb::class_<FileSurvey>(module, "FileSurvey")
      .def_prop_ro("dtype", [](const FileSurvey& self) { return self.dtype.name(); })
      .def_ro("has_samples", &FileSurvey::has_samples)
      .def_ro("smallest", &FileSurvey::smallest)
      .def_ro("largest", &FileSurvey::largest)
      .def_ro("data_bytes", &FileSurvey::data_bytes)
      .def_ro("total_bytes", &FileSurvey::total_bytes)
      .def_ro("has_checksum", &FileSurvey::has_checksum)
      .def_ro("reading_verifies", &FileSurvey::reading_verifies)
      .def_ro("warnings", &FileSurvey::warnings)
      .def("read_piece", &FileSurvey::read_piece, Unlocked());
}

void bind_reader(nb::module_& module) {
  nb::class_<Schedule>(module, "Schedule")
      .def_prop_ro("seed", [](const Schedule& self) { return self.options().seed; })
      .def_prop_ro("sharding",
                   [](const Schedule& self) {
                     const ScheduleOptions& options = self.options();
                     return nb::make_tuple(options.shard_id, options.num_shards,
                                           static_cast<int>(options.last_batch));
                   })
      .def("steps_left", &Schedule::steps_left)
      .def("settle", [](const Schedule& self, int64_t epoch, int64_t position) {
        const Cursor cursor = self.settle({epoch, position});
        return std::pair(cursor.epoch, cursor.position);
      });

  nb::class_<Reader>(module, "Reader")
      .def("keep_steps", &Reader::keep_steps)
      .def("schedule", [](const Reader& self) { return self.schedule(); })
      .def("schedule",
           [](const Reader& self, const ConstIndices& order) {
             return self.schedule(
                 std::make_shared<std::vector<int64_t>>(order.data(), order.data() + order.size()));
           })
      .def("seek", [](Reader& self, const Schedule& schedule, int64_t epoch,
                      int64_t position) { self.seek(schedule, {epoch, position}); })
      .def("checkpoint",
           [](const Reader& self) {
             const Checkpoint now = self.checkpoint();
             return nb::make_tuple(now.seed, now.size, now.fingerprint, now.cursor.epoch,
                                   now.cursor.position);
           })
      .def("take_step", [](Reader& self) {
        auto step = self.take_step();
        if (!step) throw std::runtime_error("the pipeline was run behind its iterator's back");
        return nb::make_tuple(
            to_array(std::move(step->indices), 'i'), to_array(std::move(step->valid), 'b'),
            to_array(std::move(step->positions), 'i'), step->next.epoch, step->next.position);
      });
  module.def("claim_reader", &claim_reader);
}

void bind_probes(nb::module_& module) {
  module.def("describe_driver", [] {
    const auto info = gpu::describe_driver();
    return std::pair(info.version, info.devices);
  });
  module.def("describe_cufile", [] {
    const auto info = gpu::describe_cufile();
    return std::pair(printable(info.path), info.version);
  });
  module.def("cufile_gap", [](const nb::bytes& path, int device) {
    const std::string place = text(path);
    const ReleasedGil unlocked;
    return gpu::cufile_gap(place, device);
  });
  module.def("count_cufile_reads", [](int device) {
    const auto counts = gpu::count_cufile_reads(device);
    return counts ? std::optional(std::pair(counts->direct, counts->posix)) : std::nullopt;
  });
  module.def("gds_threshold", [] { return gpu::GpuOptions(gpu::GdsMode::kAuto).threshold; });
  module.def("read_through_gpu", [](const DataOptions& data, const std::string& mode, int device) {
    return to_bytes(gpu::read_through_gpu(data, gpu::parse_gds_mode(mode), device));
  });
  nb::class_<gpu::TrialReader>(module, "TrialReader")
      .def(
          "__init__",
          [](gpu::TrialReader* self, const DataOptions& data, const std::string& mode, int device,
             int batch_size, int threads, const std::vector<int>& start,
             const std::vector<int>& shape) {
            std::optional<Region> region;
            if (!shape.empty()) region = {.start = start, .shape = shape, .bounds = Bounds::kPad};
            std::construct_at(self, data, gpu::parse_gds_mode(mode), device, batch_size, threads,
                              region);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
          nb::arg("start") = std::vector<int>(), nb::arg("shape") = std::vector<int>())
      .def("take", &gpu::TrialReader::take, Unlocked())
      .def(
          "upload",
          [](gpu::TrialReader& self, gpu::DevicePointer to, uintptr_t stream) {
            self.upload(to, std::bit_cast<gpu::Stream>(stream));
          },
          Unlocked());
}

void fill_order(int64_t size, int64_t seed, int64_t epoch, int64_t start, const Indices& out) {
  const std::span positions(out.data(), out.size());
  const Permutation permutation(size, seed, epoch);
  if (start < 0 || std::ssize(positions) > size - start) throw ArgumentError("outside the order");
  const ReleasedGil unlocked;
  std::iota(positions.begin(), positions.end(), start);
  permutation.apply(positions);
}

}  // namespace
}  // namespace sampletrack

NB_MODULE(_native, module) {
  // An iterator that is still alive at exit is no leak.
  nanobind::set_leak_warnings(false);
  module.attr("dali_distribution") = SAMPLETRACK_DALI_DISTRIBUTION;
  module.attr("dali_version") = SAMPLETRACK_DALI_VERSION;
  module.attr("dali_cuda") = SAMPLETRACK_DALI_CUDA;
  module.def("fill_order", &sampletrack::fill_order);
  sampletrack::bind_dataset(module);
  sampletrack::bind_reader(module);
  sampletrack::bind_probes(module);
}
