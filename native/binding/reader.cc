// The order, and the reader inside a pipeline.
#include <numeric>

#include "binding/binding.h"
#include "order/blocks.h"
#include "order/mixture.h"
#include "order/permutation.h"

namespace sampletrack {
namespace {

using Indices = nb::ndarray<int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void fill_order(int64_t size, int64_t seed, int64_t epoch, int64_t start, const Indices& out) {
  const std::span positions(out.data(), out.size());
  const Permutation permutation(size, seed, epoch);
  if (start < 0 || std::ssize(positions) > size - start) throw ArgumentError("outside the order");
  const ReleasedGil unlocked;
  std::iota(positions.begin(), positions.end(), start);
  permutation.apply(positions);
}

void bind_order(nb::module_& module) {
  module.def("fill_order", &fill_order, "size"_a, "seed"_a, "epoch"_a, "start"_a, "out"_a);
  module.def(
      "shuffles",
      [](std::optional<bool> shuffle, std::optional<bool> after_epoch, std::optional<bool> random) {
        return ShuffleFlags{shuffle, after_epoch, random}.shuffles();
      },
      "shuffle"_a.none(), "shuffle_after_epoch"_a.none(), "random_shuffle"_a.none());

  nb::enum_<LastBatch>(module, "LastBatch")
      .value("PAD", LastBatch::kPad)
      .value("FILL", LastBatch::kFill)
      .value("DROP", LastBatch::kDrop);
  nb::class_<Schedule>(module, "Schedule")
      .def_prop_ro("seed", [](const Schedule& self) { return self.options().seed; })
      .def_prop_ro("sharding",
                   [](const Schedule& self) {
                     return std::pair(self.options().shard_id, self.options().num_shards);
                   })
      .def_prop_ro("last_batch", [](const Schedule& self) { return self.options().last_batch; })
      .def_prop_ro("length", &Schedule::length)
      .def_prop_ro("epoch_size", &Schedule::epoch_size)
      .def_prop_ro("goes_by_blocks",
                   [](const Schedule& self) { return self.selection().by_blocks() != nullptr; })
      .def_prop_ro("selection", &Schedule::selection)
      .def("steps_left", &Schedule::steps_left, "position"_a)
      .def(
          "settle",
          [](const Schedule& self, int64_t epoch, int64_t position) {
            const Cursor cursor = self.settle({epoch, position});
            return std::pair(cursor.epoch, cursor.position);
          },
          "epoch"_a, "position"_a);
}

void bind_selections(nb::module_& module) {
  using Place = std::pair<int64_t, int64_t>;  // an epoch and a position
  module.def(
      "subset_text",
      [](const ConstIndices& starts, const std::optional<ConstIndices>& counts) {
        return text_of_runs(runs_of(starts, counts));
      },
      "starts"_a, "counts"_a.none());
  nb::class_<Selection>(module, "Selection")
      .def_prop_ro("length", &Selection::length)
      .def_prop_ro("digest", &Selection::digest)
      .def(
          "look_up",
          [](const Selection& self, int64_t epoch, const Indices& positions) {
            self.look_up(epoch, std::span(positions.data(), positions.size()));
          },
          "epoch"_a, "positions"_a, Unlocked());
  nb::class_<Mixture, Selection>(module, "Mixture")
      .def(
          "__init__",
          [](Mixture* self, const ConstIndices& starts, const std::optional<ConstIndices>& counts,
             int64_t size, std::vector<int64_t> group_starts, std::vector<int64_t> weights,
             std::vector<int64_t> names, int64_t length, int64_t seed,
             std::shared_ptr<Selection> before, Place cut, Place start) {
            const auto time = [](int64_t each, Place place) {
              return static_cast<Wide>(place.first) * each + place.second;
            };
            Blend blend{
                counts ? std::make_shared<Subset>(runs_of(starts, counts), size)
                       : std::make_shared<Subset>(std::span(starts.data(), starts.size()), size),
                std::move(group_starts),
                std::move(weights),
                std::move(names),
                length,
                seed,
                time(length, start)};
            const Wide end = before ? time(before->length(), cut) : 0;
            std::construct_at(self, std::move(blend), Handover{std::move(before), end});
          },
          "starts"_a, "counts"_a.none(), "size"_a, "group_starts"_a, "weights"_a, "names"_a,
          "length"_a, "seed"_a, "before"_a.none(), "cut"_a, "start"_a);
}

void bind_checkpoint(nb::module_& module) {
  module.def("blocks_text", &blocks_text, "identity"_a);
  module.def("seed_text", &seed_text, "seed"_a);
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def(
          "__init__",
          [](Checkpoint* self, int64_t seed, int64_t size, const std::string& fingerprint,
             const std::string& subset, const std::string& blocks) {
            std::construct_at(self, Checkpoint{seed, size, fingerprint, {}, subset, blocks});
          },
          "seed"_a, "size"_a, "fingerprint"_a, "subset"_a, "blocks"_a)
      .def_ro("seed", &Checkpoint::seed)
      .def_ro("size", &Checkpoint::size)
      .def_ro("fingerprint", &Checkpoint::fingerprint)
      .def_ro("subset", &Checkpoint::subset)
      .def_ro("blocks", &Checkpoint::blocks)
      .def_prop_ro("epoch", [](const Checkpoint& self) { return self.cursor.epoch; })
      .def_prop_ro("position", [](const Checkpoint& self) { return self.cursor.position; })
      .def("mismatch", &Checkpoint::mismatch, "current"_a);
}

Schedule schedule_of(const Reader& reader, const std::optional<ConstIndices>& order) {
  if (!order) return reader.schedule();
  return reader.schedule(std::make_shared<DrawnOrder>(
      reader.dataset().size(), std::vector(order->data(), order->data() + order->size())));
}

std::optional<nb::tuple> subset_of(const Reader& reader) {
  const auto subset = reader.schedule().options().subset;
  if (!subset || subset->identity().empty()) return std::nullopt;
  std::vector<int64_t> starts;
  std::vector<int64_t> counts;
  subset->for_each_run([&](Run run) {
    starts.push_back(run.start);
    counts.push_back(run.count);
  });
  return nb::make_tuple(to_array(std::move(starts), 'i'), to_array(std::move(counts), 'i'));
}

using Lanes = std::pair<int64_t, bool>;  // and whether the blocks are decoded

std::optional<Lanes> lanes_of(const Reader& reader) {
  const auto plan = reader.schedule().options().blocks;
  return plan ? std::optional(Lanes(plan->lanes, plan->are_decoded)) : std::nullopt;
}

// A mixture may have gone by other lanes while the dataset was smaller.
std::shared_ptr<const Selection> over_blocks(const Reader& reader, const Selection& selection,
                                             const Lanes& lanes) {
  const auto own = reader.schedule().options().blocks;
  if (!own || lanes.first < 1 || lanes.first > BlockPlan::kMostLanes) {
    throw ArgumentError("it is damaged: its mixture has ", lanes.first, " lanes");
  }
  BlockPlan plan = *own;
  std::tie(plan.lanes, plan.are_decoded) = lanes;
  return selection.over(plan);
}

// As it would be if the dataset had only its first parts.
Checkpoint checkpoint_within(const Reader& reader, const Dataset& first) {
  const ScheduleOptions options = reader.schedule().options();
  Checkpoint own = reader.checkpoint();
  own.size = first.size();
  own.fingerprint = first.fingerprint();
  if (options.blocks) own.blocks = options.blocks->identity(own.size);
  const Runs inside = [&](const RunVisitor& visit) {
    options.subset->for_each_run([&](Run run) {
      if (run.start < own.size) visit({run.start, std::min(run.count, own.size - run.start)});
    });
  };
  if (options.subset) own.subset = Subset(inside, own.size).identity();
  return own;
}

// Of the fields as they are handed over, in NumPy's spelling.
std::vector<std::string> dtypes_of(const Reader& reader) {
  std::vector<std::string> all;
  for (size_t field = 0; field < reader.dataset().field_count(); field++) {
    const DType& dtype = reader.dataset().field(field).exemplar().view.dtype;
    all.push_back(concat(dtype.kind, dtype.size));
  }
  return all;
}

void pad_with(Reader& reader, size_t field, const nb::bytes& element) {
  reader.pad_with(field, {static_cast<const std::byte*>(element.data()), element.size()});
}

nb::tuple take_step(Reader& reader) {
  auto step = reader.take_step();
  if (!step) throw std::runtime_error("the pipeline was run behind its iterator's back");
  return step_tuple(std::move(*step));
}

}  // namespace

nb::tuple step_tuple(KeptStep kept) {
  Step& step = kept.step;
  const int64_t count = std::ssize(step.indices);
  const nb::dict own_shapes;
  for (auto& [field, shapes] : kept.own_shapes) {
    const Shape size{count, std::ssize(shapes) / count};
    own_shapes[nb::int_(field)] = to_array(std::move(shapes), 'i', size);
  }
  return nb::make_tuple(to_array(std::move(step.indices), 'i'),
                        to_array(std::move(step.valid), 'b'),
                        to_array(std::move(step.positions), 'i'), step.next.epoch,
                        step.next.position, step.dealt, own_shapes);
}

void bind_reader(nb::module_& module) {
  bind_order(module);
  bind_selections(module);
  bind_checkpoint(module);
  nb::class_<PathCounts>(module, "PathCounts")
      .def_ro("fast", &PathCounts::fast)
      .def_ro("general", &PathCounts::general)
      .def_ro("prefetched", &PathCounts::prefetched);
  nb::class_<Intent>(module, "Intent")
      .def_ro("gave_shards", &Intent::gave_shards)
      .def_ro("gave_padding", &Intent::gave_padding)
      .def_ro("gave_blocks", &Intent::gave_blocks)
      .def_ro("returns_valid", &Intent::returns_valid)
      .def_ro("independent", &Intent::independent);
  nb::class_<Reader>(module, "Reader")
      .def_prop_ro("intent", &Reader::intent)
      .def_prop_ro("probe", &Reader::dataset)
      .def("set_last_batch", &Reader::set_last_batch, "last_batch"_a)
      .def("dtypes", &dtypes_of)
      .def("pad_with", &pad_with, "field"_a, "element"_a)
      .def("vouch_for_seed", &Reader::vouch_for_seed)
      .def("schedule", &schedule_of, "order"_a = nb::none())
      .def(
          "schedule_selection",
          [](const Reader& self, std::shared_ptr<Selection> selection) {
            return self.schedule(std::move(selection));
          },
          "selection"_a)
      .def("subset", &subset_of)
      .def("lanes", &lanes_of)
      .def("over_blocks", &over_blocks, "selection"_a, "lanes"_a)
      .def("checkpoint_within", &checkpoint_within, "first"_a)
      .def(
          "seek",
          [](Reader& self, const Schedule& schedule, int64_t epoch, int64_t position) {
            self.seek(schedule, {epoch, position});
          },
          "schedule"_a, "epoch"_a, "position"_a)
      .def("checkpoint", &Reader::checkpoint)
      .def("keep_steps", &Reader::keep_steps)
      .def("take_step", &take_step)
      .def("path_counts", &Reader::path_counts);
  module.def("reader_argument_names", &reader_argument_names);
  module.def("claim_reader", &claim_reader);
}

}  // namespace sampletrack
