// Datasets, their files and their packs.
#include <filesystem>

#include "binding/binding.h"
#include "dataset/spec_text.h"
#include "formats/pack_manifest.h"
#include "reading/random_access.h"
#include "storage/locations.h"

namespace sampletrack {
namespace {

struct OpenDataset {
  OpenDataset(const DatasetSpec& spec, bool collect)
      : problems(collect), dataset(spec, {.may_stream = true}, problems) {}

  const FieldSource& field(size_t number) const {
    if (number < dataset.field_count()) return dataset.field(number);
    throw std::out_of_range(concat("there is no field ", number));
  }

  const FieldSource& field_with_sample(size_t number, int64_t index) const {
    if (index >= 0 && index < dataset.size()) return field(number);
    throw std::out_of_range(concat("there is no sample ", index, " of field ", number));
  }

  const FieldSource& field_with_file(size_t number, int64_t file) const {
    if (file >= 0 && file < field(number).file_count()) return field(number);
    throw std::out_of_range(concat("there is no file ", file, " of field ", number));
  }

  nb::object read(size_t number, int64_t index) const {
    field_with_sample(number, index);
    auto sample = [&] {
      const auto load = [&] {
        return std::make_unique<LoadedSample>(load_sample(dataset, number, index));
      };
      if (is_remote) {
        const Interruptible unlocked;
        return load();
      }
      const ReleasedGil unlocked;
      return load();
    }();
    const LoadedSample& loaded = *sample;
    return to_array(std::move(sample), loaded.data.get(), loaded.dtype, loaded.shape);
  }

  std::vector<std::pair<size_t, int64_t>> files_without_samples() const {
    std::vector<std::pair<size_t, int64_t>> found;
    for (size_t f = 0; f < dataset.field_count(); f++) {
      for (int64_t file = 0; file < field(f).file_count(); file++) {
        if (field(f).samples_in(file) == 0) found.emplace_back(f, file);
      }
    }
    return found;
  }

  nb::object shapes(size_t number) const {
    const FieldSource& source = field(number);
    auto extents = std::make_unique<Shape>();
    {
      const Interruptible unlocked;
      *extents = load_shapes(dataset, number);
    }
    int64_t* data = extents->data();
    const Shape shape{dataset.size(), std::ssize(source.exemplar().view.shape)};
    return to_array(std::move(extents), data, {'i', 8}, shape);
  }

  std::optional<std::vector<nb::bytes>> local_files() const {
    if (is_remote) return std::nullopt;
    std::vector<nb::bytes> paths;
    for (const Part& part : dataset.parts()) {
      const std::filesystem::path root = part.catalog().store().location();
      for (const auto& source : part.sources()) {
        if (source->size() > 0 && source->file_of(0) == FieldSource::kNoFile) continue;
        for (int64_t file = 0; file < source->file_count(); file++) {
          paths.push_back(to_bytes(root / source->file_name(file)));
        }
      }
    }
    return paths;
  }

  bool has_labels() const {
    return std::ranges::all_of(dataset.parts(),
                               [](const Part& part) { return part.catalog().labels() != nullptr; });
  }

  nb::object labels() const {
    std::vector<int64_t> values;
    for (const Part& part : dataset.parts()) part.append_labels(values);
    return to_array(std::move(values), 'i');
  }

  std::optional<std::vector<nb::bytes>> classes() const {
    if (!has_labels()) return std::nullopt;
    const Labels* labels = dataset.parts()[0].catalog().labels();
    const auto differs = [labels](const Part& part) {
      return part.catalog().labels()->classes != labels->classes;
    };
    if (labels->classes.empty() || std::ranges::any_of(dataset.parts(), differs))
      return std::nullopt;
    std::vector<nb::bytes> names;
    std::ranges::transform(labels->classes, std::back_inserter(names), to_bytes);
    return names;
  }

  std::optional<nb::bytes> read_file(const nb::bytes& given) const {
    const std::string name = text(given);
    const Store& store = dataset.parts()[0].catalog().store();
    const auto contents = [&]() -> std::optional<std::string> {
      const Interruptible unlocked;
      if (!store.has(name)) return std::nullopt;
      try {
        const auto file = store.open(name.c_str(), Caching::kCached);
        return file->read_string(0, file->size());
      } catch (const DataError& error) {
        throw DataError(store.location(), "/", name, ": ", error.what());
      }
    }();
    return contents ? std::optional(to_bytes(*contents)) : std::nullopt;
  }

  Problems problems;
  Dataset dataset;
  bool is_remote = dataset.is_remote();
};

void bind_open_dataset(nb::module_& module) {
  using Self = const OpenDataset&;
  nb::class_<OpenDataset>(module, "Dataset", nb::is_weak_referenceable())
      .def(
          "__init__",
          [](OpenDataset* self, const nb::dict& arguments, bool collect_problems) {
            const DatasetSpec spec = dataset_spec(arguments);
            const Interruptible unlocked;
            std::construct_at(self, spec, collect_problems);
          },
          "arguments"_a, "collect_problems"_a)
      .def_prop_ro("size", [](Self self) { return self.dataset.size(); })
      .def_prop_ro("field_count", [](Self self) { return self.dataset.field_count(); })
      .def_prop_ro("fingerprint", [](Self self) { return self.dataset.fingerprint(); })
      .def_prop_ro("fingerprints", [](Self self) { return self.dataset.fingerprints(); })
      .def_prop_ro("catalog", [](Self self) { return self.dataset.catalog_tokens(); })
      .def_prop_ro("part_sizes", [](Self self) { return self.dataset.part_sizes(); })
      .def_prop_ro("has_labels", &OpenDataset::has_labels)
      .def_prop_ro("probe", [](Self self) -> const Dataset& { return self.dataset; })
      .def("local_files", &OpenDataset::local_files)
      .def("labels", &OpenDataset::labels)
      .def("classes", &OpenDataset::classes)
      .def("shapes", &OpenDataset::shapes, "field"_a)
      .def("read_file", &OpenDataset::read_file, "name"_a)
      .def_prop_ro("problems", [](Self self) { return self.problems.found(); })
      .def(
          "source_info",
          [](Self self, int64_t index) {
            return to_bytes(self.field_with_sample(0, index).source_info(index));
          },
          "index"_a)
      .def(
          "index_of",
          [](Self self, const nb::bytes& name) { return self.dataset.index_of(text(name)); },
          "name"_a)
      .def("read", &OpenDataset::read, "field"_a, "index"_a)
      .def(
          "file_count", [](Self self, size_t f) { return self.field(f).file_count(); }, "field"_a)
      .def(
          "file_of",
          [](Self self, size_t f, int64_t index) {
            return self.field_with_sample(f, index).file_of(index);
          },
          "field"_a, "index"_a)
      .def(
          "samples_in",
          [](Self self, size_t f, int64_t file) {
            return self.field_with_file(f, file).samples_in(file);
          },
          "field"_a, "file"_a)
      .def("files_without_samples", &OpenDataset::files_without_samples)
      .def(
          "survey",
          [](Self self, size_t f, int64_t file) {
            return self.field_with_file(f, file).survey(file);
          },
          "field"_a, "file"_a, nb::call_guard<Interruptible>(), nb::keep_alive<0, 1>());
}

void bind_survey(nb::module_& module) {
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
      .def_ro("doubts", &FileSurvey::doubts)
      .def("read_piece", &FileSurvey::read_piece, nb::call_guard<Interruptible>());
}

std::optional<std::vector<std::string>> packed_fields(const nb::bytes& folder) {
  const std::string location = text(folder);
  const Interruptible unlocked;
  std::shared_ptr<const Store> store;
  try {
    store = open_store(location);
  } catch (const DataError&) {
    return std::nullopt;
  }
  const auto manifest = PackManifest::read(*store);
  return manifest ? std::optional(manifest->fields()) : std::nullopt;
}

}  // namespace

void bind_dataset(nb::module_& module) {
  bind_open_dataset(module);
  bind_survey(module);
  module.def(
      "dataset_text",
      [](const nb::dict& arguments) { return to_bytes(spec_to_text(dataset_spec(arguments))); },
      "arguments"_a);
  module.attr("pack_manifest_name") = PackManifest::kName;
  module.def("pack_manifest", &PackManifest::text_for, "field_names"_a);
  module.def(
      "is_field_name", [](const std::string& name) { return PackManifest::is_field_name(name); },
      "name"_a);
  module.def("packed_fields", &packed_fields, "folder"_a);
}

}  // namespace sampletrack
