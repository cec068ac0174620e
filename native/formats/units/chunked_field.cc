// Arrays that are cut into chunks. A sample is a whole one, a row of one, or a window of its rows.
#include <numeric>
#include <utility>

#include "array/gather.h"
#include "array/spans.h"
#include "base/interrupt.h"
#include "formats/member_error.h"
#include "formats/units/tiles.h"
#include "formats/units/unit_field.h"
#include "storage/limits.h"

namespace sampletrack {
namespace {

Starts starts_of_arrays(const FieldFiles& files) {
  if (!files.stacked) return Starts(files.names.size());
  std::vector<int64_t> starts{0};
  for (const Grid& grid : files.layout->grids) {
    starts.push_back(starts.back() + files.array.window.value_or(Window()).count_in(grid.shape[0]));
  }
  return Starts(std::move(starts));
}

// A complex array's grid has the last axis of 2.
class ChunkedField final : public UnitField {
 public:
  ChunkedField(const FieldContext& context, const FieldFiles& files,
               std::shared_ptr<OpenUnits> open)
      : UnitField(context, files, starts_of_arrays(files), std::move(open)),
        window_(files.array.window.value_or(Window())),
        dtype_(element_.dtype.value_or(DType())) {
    for (const Grid& grid : layout_.grids) {
      if (files.stacked) open_->expect_to_need(band_bytes(grid));
      is_uniform_ &= files.stacked && std::ranges::equal(tail(grid.shape), tail(grid.chunk)) &&
                     std::ranges::equal(tail(grid.shape), tail(layout_.grids[0].shape));
    }
  }

 private:
  static std::span<const int64_t> tail(const Shape& shape) { return std::span(shape).subspan(1); }

  const Grid& grid_of(int64_t index) const { return layout_.grids[starts.group_of(index)]; }
  int64_t first_row(int64_t index) const { return starts.member_of(index).within * window_.stride; }
  int64_t row_bytes(const Grid& grid) const { return volume(tail(grid.shape)) * dtype_.size; }
  int64_t band_bytes(const Grid& grid) const {
    const int64_t bands = 1 + (window_.length + grid.chunk[0] - 2) / grid.chunk[0];
    return std::min(bands * grid.chunk[0], grid.shape[0]) * row_bytes(grid);
  }
  bool drops_first_axis() const { return files.stacked && !files.array.window; }

  // In the array.
  Box box_of(int64_t index) const {
    Box box = Box::whole(grid_of(index).shape);
    if (!files.stacked) return box;
    box.start[0] = first_row(index);
    box.shape[0] = window_.length;
    return box;
  }

  View view_in_memory(int64_t index) const {
    const Shape shape = box_of(index).shape;
    const View view{dtype_, false, shape, c_strides(shape, dtype_.size), 0};
    return drops_first_axis() ? view.row(0) : view;
  }

  // Where its values start, once it is known to have them all.
  int64_t start_of(int64_t number, const LoadedUnit& unit, int64_t bytes) const {
    if (unit.decoded.is_in_file) return units_[number].offset;
    if (unit.size() == bytes) return 0;
    throw DataError("its chunk decodes to ", unit.size(), " bytes, not ", bytes);
  }

  std::pair<View, Shape> part_of(const Tile& tile, const LoadedUnit& unit, const Box& box) const {
    const int64_t start = start_of(tile.unit, unit, volume(tile.extents) * dtype_.size);
    return tile.part_in(box, {dtype_, false, {}, {}, start});
  }

  template <typename Work>
  auto naming_the_array(const Work& work) const {
    try {
      return work();
    } catch (const DataError& error) {
      throw MemberError(files.stacked ? "" : files.member, error.what());
    }
  }

  void assemble(int64_t index, bool refresh, Box wanted, std::byte* out) const {
    if (drops_first_axis()) {
      wanted.start.insert(wanted.start.begin(), 0);
      wanted.shape.insert(wanted.shape.begin(), 1);
    }
    Box inside = box_of(index);
    for (size_t axis = 0; axis < inside.shape.size(); axis++) {
      const int64_t end = inside.start[axis] + inside.shape[axis];
      wanted.start[axis] += inside.start[axis];
      inside.start[axis] = std::max(inside.start[axis], wanted.start[axis]);
      inside.shape[axis] = std::max<int64_t>(
          0, std::min(end, wanted.start[axis] + wanted.shape[axis]) - inside.start[axis]);
    }
    const std::vector<Tile> tiles = tiles_in(grid_of(index), inside, units_);
    std::vector<int64_t> numbers(tiles.size());
    std::ranges::transform(tiles, numbers.begin(), &Tile::unit);
    open_->for_each(numbers, refresh, [&](size_t i, const OpenUnits::Slot& slot) {
      const LoadedUnit& unit = *slot->peek();
      auto [view, from] = part_of(tiles[i], unit, inside);
      for (size_t axis = 0; axis < from.size(); axis++)
        from[axis] = wanted.start[axis] - from[axis];
      const Box shifted{std::move(from), wanted.shape};
      if (!unit.decoded.is_in_file) return gather_inside(unit, view, shifted, out);
      const auto file = open_held(context.store, unit.name, Caching::kCached);
      if (context.store.is_remote()) file->prefetch({{range_of_part(view)}});
      gather_inside(*file, view, shifted, out);
      file->require_unchanged(unit.version);
    });
  }

  static Range range_of_part(const View& view) {
    Range range{view.offset, view.dtype.size};
    for (size_t axis = 0; axis < view.shape.size(); axis++) {
      range.count += (view.shape[axis] - 1) * view.strides[axis];
    }
    return range;
  }

  // The one raw chunk that has all of the sample, if there is such a one.
  std::optional<Tile> only_raw_tile(const Grid& grid, const Box& box) const {
    for (size_t axis = 0; axis < box.shape.size(); axis++) {
      const int64_t end = box.start[axis] % grid.chunk[axis] + box.shape[axis];
      if (box.shape[axis] == 0 || end > grid.chunk[axis]) return std::nullopt;
    }
    Tile tile = std::move(tiles_in(grid, box, units_)[0]);
    return units_[tile.unit].kind == Unit::Kind::kRaw ? std::optional(tile) : std::nullopt;
  }

  Sample find(int64_t index, bool refresh) const override {
    Sample sample;
    const Box box = box_of(index);
    const auto tile = only_raw_tile(grid_of(index), box);
    if (!tile) {
      sample.view = view_in_memory(index);
      sample.assemble = std::make_shared<std::function<void(const Box&, std::byte*)>>(
          [=, this](const Box& wanted, std::byte* out) {
            naming_the_array([&] { assemble(index, refresh, wanted, out); });
          });
      return sample;
    }
    naming_the_array([&] {
      open_->for_each({&tile->unit, 1}, refresh, [&](size_t /*i*/, const OpenUnits::Slot& slot) {
        sample.view = part_of(*tile, *slot->peek(), box).first;
        sample.name = slot->peek()->name;
        sample.version = slot->peek()->version;
      });
    });
    if (drops_first_axis()) sample.view = sample.view.row(0);
    return sample;
  }

  std::optional<Exemplar> probe(int64_t file) const override {
    if (starts.count(file) == 0) return std::nullopt;
    return Exemplar{starts.first(file), view_in_memory(starts.first(file)), ""};
  }

  bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const override {
    if (!with_data || !has_raw_units_) return with_data;
    for (const int64_t index : indices) {
      const Box box = box_of(index);
      for (const Tile& tile : tiles_in(grid_of(index), box, units_)) {
        const Unit& unit = units_[tile.unit];
        if (unit.kind != Unit::Kind::kRaw) continue;
        const View part = tile.part_in(box, {dtype_, false, {}, {}, unit.offset}).first;
        held.expect(context.store, layout_.units->names[unit.file], range_of_part(part));
      }
    }
    return true;
  }

  int64_t stored_bytes(int64_t first, int64_t last) const override {
    const Grid& grid = grid_of(first);
    if (!files.stacked) return volume(grid.shape) * dtype_.size;
    return ((last - first - 1) * window_.stride + window_.length) * row_bytes(grid);
  }

  std::unique_ptr<FileSurvey> survey(int64_t file) const override {
    const bool is_last = file + 1 == files.names.size();
    const int64_t end = is_last ? std::ssize(units_) : layout_.grids[file + 1].first_unit;
    auto survey = survey_by(file, [=, this, next = layout_.grids[file].first_unit](auto&) mutable {
      constexpr int64_t kUnitsAtOnce = 16;
      std::vector<int64_t> numbers(std::min(kUnitsAtOnce, end - next));
      std::iota(numbers.begin(), numbers.end(), std::exchange(next, next + std::ssize(numbers)));
      int64_t bytes = 0;
      try {
        open_->for_each(numbers, false,
                        [&](size_t i, const auto& /*slot*/) { bytes += units_[numbers[i]].bytes; });
      } catch (const DataError& error) {
        throw DataError(files.array_name(file), ": ", error.what());
      }
      return bytes;
    });
    try {
      if (survey->has_samples) files.require_usual_kind(view_in_memory(starts.first(file)));
    } catch (const DataError& error) {
      throw DataError(files.label(file), ": ", error.what());
    }
    return survey;
  }

  // Each chunk is then whole rows.
  bool is_uniform() const override { return is_uniform_; }

  bool read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                    bool warm) const override {
    struct Piece {
      Range range;
      int64_t chunk_bytes;
    };
    const int64_t each = row_bytes(layout_.grids[0]);
    std::vector<int64_t> numbers;
    std::vector<Piece> pieces;
    for (size_t i = 0; i < indices.size() && each > 0; i++) {
      const int64_t file = starts.group_of(indices[i]);
      const Grid& grid = layout_.grids[file];
      const int64_t first = (indices[i] - starts.first(file)) * window_.stride;
      for (int64_t row = first, count = 0; row < first + window_.length; row += count) {
        const int64_t within = row % grid.chunk[0];
        count = std::min(grid.chunk[0] - within, first + window_.length - row);
        numbers.push_back(grid.first_unit + row / grid.chunk[0]);
        pieces.push_back({{within * each, count * each, out[i] + (row - first) * each},
                          std::min(grid.chunk[0], grid.shape[0] - (row - within)) * each});
      }
    }
    UnitReads reads(context.access.may_map);
    std::vector<OpenUnits::Slot> elsewhere;
    open_->for_each(numbers, false, [&](size_t i, const OpenUnits::Slot& slot) {
      const LoadedUnit& unit = *slot->peek();
      pieces[i].range.offset += start_of(numbers[i], unit, pieces[i].chunk_bytes);
      reads.add(unit, pieces[i].range);
      if (!unit.is_in_memory()) elsewhere.push_back(slot);
    });
    reads.finish(locality_of_files(warm));
    return true;
  }

  std::optional<Band> band_at(int64_t index) const override {
    const Grid& grid = grid_of(index);
    if (!files.stacked || row_bytes(grid) == 0) return std::nullopt;
    const int64_t band = first_row(index) / grid.chunk[0];
    if (units_[grid.first_unit + band * chunks_across(grid)].kind == Unit::Kind::kRaw) return {};
    const int64_t file = starts.group_of(index);
    const int64_t end = ((band + 1) * grid.chunk[0] + window_.stride - 1) / window_.stride;
    return Band{starts.first(file) + std::min(end, starts.count(file)), band_bytes(grid)};
  }

  bool hold(std::span<const int64_t> indices, Use use, BlockFetch& fetch) const override {
    const Grid& grid = grid_of(indices[0]);
    const int64_t across = chunks_across(grid);
    // A patch decodes only the chunks that it touches.
    if ((use.is_cut && across > 1) || band_bytes(grid) > memory_limit() / 2) return false;
    std::vector<int64_t> numbers;
    int64_t band = 0;
    for (const int64_t index : indices) {
      const int64_t first = first_row(index);
      for (band = std::max(band, first / grid.chunk[0]);
           band * grid.chunk[0] < first + window_.length; band++) {
        for (int64_t i = 0; i < across; i++) numbers.push_back(grid.first_unit + band * across + i);
      }
    }
    const bool has_raw = std::erase_if(numbers, [this](int64_t number) {
                           return units_[number].kind == Unit::Kind::kRaw;
                         }) > 0;
    fetch.holds.push_back(open_->pin(numbers));
    return !has_raw || plan(indices, use.reads_whole, fetch.wanted);
  }

  const Window window_;
  const DType dtype_;
  const bool has_raw_units_ = std::ranges::count(units_, Unit::Kind::kRaw, &Unit::kind) > 0;
  bool is_uniform_ = true;
};

}  // namespace

std::unique_ptr<FieldSource> open_chunked_field(const FieldContext& context,
                                                const FieldFiles& files,
                                                std::shared_ptr<OpenUnits> open) {
  return std::make_unique<ChunkedField>(context, files, std::move(open));
}

}  // namespace sampletrack
