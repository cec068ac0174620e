// What Python describes decoded fields with, and what its decoders call.
#include "binding/decoders.h"
#include "formats/libdeflate.h"
#include "formats/parquet_pages.h"
#include "storage/overlap.h"

namespace sampletrack {
namespace {

using ByteArray = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// A native owner, as OpenStore is.
struct SharedUnits {
  std::shared_ptr<const Units> units;
};

const File& file_in(const FileForPython& self) {
  if (!self.file) throw ArgumentError("the file is closed");
  return *self.file;
}

// Whatever `fill` writes, unless it returns false.
template <typename Fill>
std::optional<Array> filled(int64_t count, const Fill& fill) {
  auto bytes = std::make_unique<std::unique_ptr<std::byte[]>>();
  {
    const Interruptible unlocked;
    *bytes = std::make_unique_for_overwrite<std::byte[]>(count);
    if (!fill(Bytes(bytes->get(), count))) return std::nullopt;
  }
  std::byte* data = bytes->get();
  return to_array(std::move(bytes), data, DType(), {count});
}

// It gives fewer bytes at the file's end.
Array read_from(const FileForPython& self, int64_t offset, int64_t count) {
  const File& file = file_in(self);
  if (offset < 0) throw DataError("it is damaged: it refers to the offset ", offset);
  const auto read = [&](Bytes out) {
    if (!out.empty()) file.read(offset, out);
    return true;
  };
  return filled(std::max<int64_t>(0, std::min(count, file.size() - offset)), read)
      .value_or(Array());
}

std::optional<Array> byte_arrays(const FileForPython& self, int64_t offset, int64_t count,
                                 int64_t rows, bool is_nullable) {
  auto places = [&] {
    const Interruptible unlocked;
    return find_byte_arrays(file_in(self), {offset, count}, rows, is_nullable);
  }();
  return places ? std::optional(to_array(std::move(*places), 'i', Shape{rows, 2})) : std::nullopt;
}

void bind_file(nb::module_& module) {
  nb::class_<FileForPython>(module, "File")
      .def(
          "__init__",
          [](FileForPython* self, const OpenStore& store, const nb::bytes& given) {
            const std::string name = text(given);
            const Interruptible unlocked;
            store.store->version(name.c_str());  // A bucket would otherwise send the file's start.
            std::construct_at(self, store.store, store.store->open(name.c_str(), Caching::kCached));
          },
          "store"_a, "name"_a)
      .def_prop_ro("size", [](const FileForPython& self) { return file_in(self).size(); })
      .def_prop_ro("tag",
                   [](const FileForPython& self) { return to_bytes(file_in(self).version().tag); })
      .def("read", &read_from, "offset"_a, "count"_a)
      .def("byte_arrays", &byte_arrays, "offset"_a, "count"_a, "rows"_a, "is_nullable"_a);
}

// Each row of `table` has a Unit's members.
SharedUnits units_of(const OpenStore& store, const Names& names, const Numbers& table,
                     const nb::callable& decode, bool hold_many_samples) {
  constexpr size_t kMembers = 7;
  Units units{store.store, names, {}, decoder_of(decode), hold_many_samples};
  const Interruptible unlocked;
  std::vector<bool> is_read(names.size());
  for (const int64_t* row = table.data(); row != table.data() + table.size(); row += kMembers) {
    const Unit& unit =
        units.all.emplace_back(Unit{static_cast<Unit::Kind>(row[0]), row[1], row[2], row[3], row[4],
                                    row[5], static_cast<Unit::Codec>(row[6])});
    if (unit.kind != Unit::Kind::kMade) is_read.at(unit.file) = true;
  }
  for_each_overlapped(
      names.size(),
      [&](int64_t i) { return is_read[i] ? store.store->version(names[i]) : std::nullopt; },
      [&](int64_t, std::optional<Version> version) {
        units.versions.push_back(std::move(version));
      });
  return {std::make_shared<const Units>(std::move(units))};
}

void lay_out(FieldFiles& field, const nb::bytes& member, const std::string& dtype, UnitLayout own) {
  field.format = "units";
  field.member = text(member);
  field.array.dtype = dtype;
  field.layout = std::make_shared<const UnitLayout>(std::move(own));
}

void bind_layouts(nb::module_& module) {
  nb::class_<SharedUnits>(module, "Units")
      .def(nb::new_(&units_of), "store"_a, "names"_a, "table"_a, "decode"_a, "hold_many_samples"_a)
      .def(
          "lay_out_table",
          [](const SharedUnits& self, FieldFiles& field, const nb::bytes& member,
             const std::string& dtype, size_t rank, const Numbers& file_rows,
             const Numbers& unit_rows, const Numbers& picks, int64_t column, int64_t columns) {
            lay_out(field, member, dtype,
                    {self.units,
                     {},
                     vector_of(file_rows),
                     vector_of(unit_rows),
                     vector_of(picks),
                     column,
                     columns,
                     rank});
          },
          "field"_a, "member"_a, "dtype"_a, "rank"_a, "file_rows"_a, "unit_rows"_a, "picks"_a,
          "column"_a, "columns"_a)
      .def(
          "lay_out_arrays",
          [](const SharedUnits& self, FieldFiles& field, const nb::bytes& member,
             const std::string& dtype, const std::vector<Shape>& shapes,
             const std::vector<Shape>& chunks, const std::vector<int64_t>& first_units) {
            UnitLayout own{self.units};
            for (size_t i = 0; i < shapes.size(); i++) {
              own.grids.push_back({shapes[i], chunks.at(i), first_units.at(i)});
            }
            lay_out(field, member, dtype, std::move(own));
          },
          "field"_a, "member"_a, "dtype"_a, "shapes"_a, "chunks"_a, "first_units"_a);
}

}  // namespace

void bind_units(nb::module_& module) {
  bind_file(module);
  bind_layouts(module);
  module.def(
      "inflate",
      [](const ByteArray& stream, int64_t size) {
        const auto bytes = std::as_bytes(std::span(stream.data(), stream.size()));
        return filled(size, [bytes](Bytes out) { return inflate_zlib_at_once(bytes, out); });
      },
      "stream"_a, "size"_a);
  module.def("stop_decoders", &stop_decoders, Unlocked());
}

}  // namespace sampletrack
