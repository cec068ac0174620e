// A column of a table. A unit is some of its rows, and says where each lies once it is loaded.
#include <ranges>
#include <utility>

#include "base/blocks.h"
#include "base/text.h"
#include "formats/units/unit_field.h"

namespace sampletrack {
namespace {

// Samples that are picked out of order all count as the first file's.
Starts starts_of_samples(const UnitLayout& layout) {
  Starts rows = Starts::of_counts(layout.file_rows);
  if (layout.picks.empty()) return rows;
  const bool is_sorted = std::ranges::is_sorted(layout.picks);
  std::vector<int64_t> counts(layout.file_rows.size());
  for (const int64_t row : layout.picks) counts[is_sorted ? rows.group_of(row) : 0]++;
  return Starts::of_counts(counts);
}

class TableField final : public UnitField {
 public:
  TableField(const FieldContext& context, const FieldFiles& files, std::shared_ptr<OpenUnits> open)
      : UnitField(context, files, starts_of_samples(*files.layout), std::move(open)),
        file_rows_(Starts::of_counts(layout_.file_rows)),
        unit_rows_(Starts::of_counts(layout_.unit_rows)),
        row_bytes_(total_bytes_ / layout_.columns / std::max<int64_t>(1, unit_rows_.size()) + 1) {
    for (const Unit& unit : units_) largest_ = std::max(largest_, unit.bytes);
    open_->expect_to_need(largest_);
  }

 private:
  // A sample's offset, and then its extents.
  using Place = const int64_t*;

  int64_t row_of(int64_t index) const {
    return layout_.picks.empty() ? index : layout_.picks[index];
  }

  void write_name(int64_t index, std::string& out) const override {
    if (layout_.picks.empty()) return RowSource::write_name(index, out);
    const Starts::Member row = file_rows_.member_of(row_of(index));
    out = concat(files.array_name(row.group), "[", row.within, "]");
  }

  std::optional<int64_t> index_of(std::string_view name) const override {
    if (layout_.picks.empty()) return RowSource::index_of(name);
    const auto number =
        to_integer(name.substr(name.rfind('[') + 1, name.size() - name.rfind('[') - 2));
    for (int64_t index = 0; number && index < starts.size(); index++) {
      const bool may_be = file_rows_.member_of(row_of(index)).within == *number;
      if (may_be && name_of(*this, index) == name) return index;
    }
    return std::nullopt;
  }

  void add_to_fingerprint(Hash& hash) const override {
    RowSource::add_to_fingerprint(hash);
    for (const int64_t row : layout_.picks) hash.add(row);
  }

  int64_t bytes_at(Place place) const {
    return checked_bytes({place + 1, layout_.rank}, element_.size);
  }

  Place place_in(const LoadedUnit& unit, int64_t row, int64_t rows) const {
    const Decoded& own = unit.decoded;
    if (own.width < 1 || std::ssize(own.places) != own.width * rows * layout_.columns) {
      throw DataError("its block does not hold the ", rows, " rows that the file promises");
    }
    const Place place = &own.places[(layout_.column * rows + row) * own.width];
    if (*place < 0) throw DataError(own.causes.at(-1 - *place));
    const bool has_shape = std::cmp_greater(own.width, layout_.rank);
    if (has_shape && bytes_at(place) <= unit.size() - *place) return place;
    throw DataError("it reaches past the end of its block, which is damaged");
  }

  // Calls visit(position, slot, place), in any order.
  template <typename Visit>
  void for_each_place(std::span<const int64_t> indices, bool refresh, const Visit& visit) const {
    std::vector<int64_t> numbers(indices.size());
    for (size_t i = 0; i < indices.size(); i++)
      numbers[i] = unit_rows_.group_of(row_of(indices[i]));
    const auto row_in = [&](size_t i) { return row_of(indices[i]) - unit_rows_.first(numbers[i]); };
    const auto use = [&](size_t i, const OpenUnits::Slot& slot) {
      visit(i, slot, place_in(*slot->peek(), row_in(i), unit_rows_.count(numbers[i])));
    };
    const auto expect = [&](size_t i, const OpenUnits::Slot& slot) {
      const Decoded& own = slot->peek()->decoded;
      const int64_t at = (layout_.column * unit_rows_.count(numbers[i]) + row_in(i)) * own.width;
      if (at < std::ssize(own.places)) __builtin_prefetch(&own.places[at]);
    };
    open_->for_each(numbers, refresh, use, expect);
  }

  // A batch in any other order than the blocks' would keep a whole unit for each of its samples.
  Measured kept(const OpenUnits::Slot& slot, Place place) const {
    const LoadedUnit& unit = *slot->peek();
    const int64_t bytes = bytes_at(place);
    if (slot->pins > 0 || !unit.is_in_memory()) return {bytes, {}, {slot, &unit}, place};
    const auto values = std::make_shared<MemorySource>(unit, bytes, *place);
    Decoded own{values, {values->data(), static_cast<size_t>(bytes)}, false, {0}, 0, {}};
    own.places.insert(own.places.end(), place + 1, place + 1 + layout_.rank);
    const auto alone = std::make_shared<LoadedUnit>(std::move(own), context.store, "", Version());
    return {bytes, {}, alone, alone->decoded.places.data()};
  }

  static const LoadedUnit& unit_of(const Measured& sample) {
    return static_cast<const LoadedUnit&>(*sample.source);  // NOLINT(*-static-cast-downcast)
  }

  // The processor's own prefetching only gets going after a sample's first lines.
  static void expect_start_of(const Measured& sample) {
    constexpr int64_t kBytes = 16 * kCacheLine;
    const std::byte* values = unit_of(sample).decoded.values.data();
    for (int64_t at = 0; values != nullptr && at < std::min(sample.bytes, kBytes);
         at += kCacheLine) {
      __builtin_prefetch(values + *sample.place + at);
    }
  }

  Sample find(int64_t index, bool refresh) const override {
    Measured own;
    for_each_place({&index, 1}, refresh,
                   [&](size_t /*i*/, const auto& slot, Place place) { own = kept(slot, place); });
    const Shape shape(own.place + 1, own.place + 1 + layout_.rank);
    Sample sample = Sample::in_memory(view_of(shape, *own.place), own.source);
    if (!unit_of(own).decoded.is_in_file) return sample;
    sample.bytes = nullptr;
    sample.name = unit_of(own).name;
    sample.version = unit_of(own).version;
    return sample;
  }

  // To decode a unit only for this would be dear, so it has a sample's usual size and no true
  // shape.
  std::optional<Exemplar> probe(int64_t file) const override {
    if (starts.count(file) == 0) return std::nullopt;
    Shape shape(layout_.rank, 1);
    if (!shape.empty()) shape[0] = row_bytes_ / element_.size + 1;
    return Exemplar{starts.first(file), view_of(shape, 0), ""};
  }

  bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const override {
    std::vector<int64_t> in_files;
    std::ranges::copy_if(indices, std::back_inserter(in_files), [&](int64_t index) {
      return with_data && units_[unit_rows_.group_of(row_of(index))].kind == Unit::Kind::kIndexed;
    });
    try {
      for_each_place(in_files, false, [&](size_t /*i*/, const auto& slot, Place place) {
        const LoadedUnit& unit = *slot->peek();
        if (unit.decoded.is_in_file)
          held.expect(context.store, unit.name, {*place, bytes_at(place)});
      });
    } catch (const DataError&) {  // Reading meets it again.
      return false;
    }
    return with_data;
  }

  int64_t stored_bytes(int64_t first, int64_t last) const override {
    return std::min(last - first, INT64_MAX / 2 / row_bytes_) * row_bytes_;
  }

  std::unique_ptr<FileSurvey> survey(int64_t file) const override {
    auto survey = survey_by(file, [this, file, next = starts.first(file)](FileSurvey& own) mutable {
      constexpr int64_t kSamplesAtOnce = 4096;
      const int64_t first =
          std::exchange(next, std::min(next + kSamplesAtOnce, starts.first(file + 1)));
      if (!std::exchange(own.knows_shapes, true)) own.has_samples = false;
      for (int64_t index = first; index < next; index++) {
        try {
          own.add(find(index, false).view);
        } catch (const DataError& error) {
          throw blame(*this, index, error.what());
        }
      }
      return stored_bytes(first, next);
    });
    survey->knows_shapes = layout_.rank == 0;
    return survey;
  }

  bool is_uniform() const override { return layout_.rank == 0; }
  bool is_measurable() const override { return true; }

  bool read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                    bool warm) const override {
    UnitReads reads(context.access.may_map);
    std::vector<OpenUnits::Slot> elsewhere;
    for_each_place(indices, false, [&](size_t i, const auto& slot, Place place) {
      reads.add(*slot->peek(), {*place, element_.size, out[i]});
      if (!slot->peek()->is_in_memory()) elsewhere.push_back(slot);
    });
    reads.finish(locality_of_files(warm));
    return true;
  }

  bool measure(std::span<const int64_t> indices, std::span<Measured> samples) const override {
    for_each_place(indices, false, [&](size_t i, const auto& slot, Place place) {
      samples[i] = kept(slot, place);
    });
    return true;
  }

  bool read_measured(std::span<const int64_t> /*indices*/, std::span<const Measured> samples,
                     bool warm) const override {
    UnitReads reads(context.access.may_map);
    for (const Measured& sample : samples) {
      if (&sample != &samples.back()) expect_start_of(*(&sample + 1));
      reads.add(unit_of(sample), {*sample.place, sample.bytes, sample.out});
      std::copy_n(sample.place + 1, layout_.rank, sample.shape);
      if (element_.dtype.value_or(DType()).complex) sample.shape[layout_.rank] = 2;
    }
    reads.finish(locality_of_files(warm));
    return true;
  }

  bool read_slices(std::span<const Slice> slices, bool warm) const override {
    std::vector<int64_t> indices(slices.size());
    std::ranges::transform(slices, indices.begin(), &Slice::index);
    UnitReads reads(context.access.may_map);
    std::vector<OpenUnits::Slot> elsewhere;
    bool fit = true;
    for_each_place(indices, false, [&](size_t i, const auto& slot, Place place) {
      const Range& own = slices[i].range;
      fit &= bytes_at(place) == slices[i].whole;
      if (fit) reads.add(*slot->peek(), {*place + own.offset, own.count, own.out});
      if (!slot->peek()->is_in_memory()) elsewhere.push_back(slot);
    });
    reads.finish(locality_of_files(warm));
    return fit;
  }

  // An indexed unit with no range is quick to load, and its samples are fetched by themselves.
  static bool is_only_an_index(const Unit& unit) {
    return unit.kind == Unit::Kind::kIndexed && unit.count == 0;
  }

  std::optional<Band> band_at(int64_t index) const override {
    const int64_t number = unit_rows_.group_of(index);
    if (!layout_.picks.empty() || is_only_an_index(units_[number])) return std::nullopt;
    return Band{unit_rows_.first(number + 1), units_[number].bytes / layout_.columns};
  }

  bool hold(std::span<const int64_t> indices, Use use, BlockFetch& fetch) const override {
    std::vector<int64_t> numbers;
    for (const int64_t index : indices) numbers.push_back(unit_rows_.group_of(row_of(index)));
    std::ranges::sort(numbers);
    numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
    bool is_whole = true;
    bool has_index = false;
    for (const int64_t number : numbers) {
      const Unit& unit = units_[number];
      has_index |= is_only_an_index(unit);
      if (unit.kind != Unit::Kind::kIndexed || is_only_an_index(unit)) continue;
      const char* name = layout_.units->names[unit.file];
      const Range range{unit.offset, use.reads_whole ? unit.count : 0};
      is_whole &=
          range.count > 0 && fetch.holds.emplace_back(context.store.hold(name, {&range, 1}));
    }
    fetch.holds.push_back(open_->pin(numbers));
    return (!has_index || plan(indices, use.reads_whole, fetch.wanted)) && is_whole;
  }

  const Starts file_rows_;
  const Starts unit_rows_;
  const int64_t row_bytes_;
  int64_t largest_ = 0;
};

}  // namespace

std::unique_ptr<FieldSource> open_table_field(const FieldContext& context, const FieldFiles& files,
                                              std::shared_ptr<OpenUnits> open) {
  return std::make_unique<TableField>(context, files, std::move(open));
}

}  // namespace sampletrack
