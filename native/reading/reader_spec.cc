#include "reading/reader_spec.h"

#include <algorithm>
#include <numeric>

namespace sampletrack {
namespace {

Bounds parse_bounds(const std::string& policy) {
  if (policy == "error") return Bounds::kError;
  if (policy == "pad" || policy == "constant" || policy == "const") return Bounds::kPad;
  if (policy == "trim_to_shape") return Bounds::kTrim;
  throw ArgumentError(R"(out_of_bounds_policy must be "error", "pad" or "trim_to_shape"; got ")",
                      policy, "\"");
}

bool has_bounds(RegionSpec roi) {
  std::string_view start;
  std::string_view end;
  roi.for_each_bound([&](std::string_view name, const auto& values, const char* /*doc*/) {
    if (!values) return;
    std::string_view& side = name.ends_with("start") ? start : end;
    if (!side.empty()) throw ArgumentError(side, " and ", name, " are mutually exclusive");
    side = name;
  });
  return !start.empty() || !end.empty();
}

template <typename T>
std::vector<T> or_none(const std::optional<std::vector<T>>& values) {
  return values.value_or(std::vector<T>());
}

ScheduleOptions schedule_of(const ReaderSpec& spec) {
  const ShuffleFlags& flags = spec.flags;
  if (flags.random_shuffle == true && spec.num_shards > 1) {
    throw ArgumentError(
        "random_shuffle=True usually comes with a seed for each rank, which would ",
        "make the shards overlap; use shuffle=True and the same seed on every shard");
  }
  if (!flags.shuffles() && (flags.shuffle_after_epoch == true || flags.random_shuffle == true)) {
    throw ArgumentError("shuffle=False contradicts shuffle_after_epoch or random_shuffle");
  }
  const LastBatch kept = spec.pad_last_batch ? LastBatch::kPad : LastBatch::kFill;
  return {.seed = spec.shuffle_after_epoch_seed.value_or(spec.seed.value_or(0)),
          .shuffle = flags.shuffles(),
          .shard_id = spec.shard_id,
          .num_shards = spec.num_shards,
          .batch_size = spec.batch_size,
          .last_batch = spec.drop_last ? LastBatch::kDrop : kept};
}

}  // namespace

std::optional<Region> RegionSpec::region() const {
  const Bounds bounds = parse_bounds(out_of_bounds_policy);
  if (!has_bounds(*this)) return std::nullopt;
  return Region{or_none(axes),      or_none(start),   or_none(end),       or_none(shape),
                or_none(rel_start), or_none(rel_end), or_none(rel_shape), bounds};
}

bool ShuffleFlags::shuffles() const {
  if (!shuffle_after_epoch && !random_shuffle) return shuffle.value_or(true);
  return shuffle.value_or(shuffle_after_epoch == true || random_shuffle == true);
}

ReaderOptions ReaderSpec::options() const {
  if (batch_size < 1 || num_threads < 1) {
    throw ArgumentError("batch_size and num_threads must be at least 1; got ", batch_size, " and ",
                        num_threads);
  }
  ReaderOptions options;
  options.data = dataset;
  options.access.caching = use_o_direct ? Caching::kDirect : Caching::kCached;
  options.access.may_map = !dont_use_mmap;
  options.schedule = schedule_of(*this);
  if (on_error != "raise" && on_error != "mask") {
    throw ArgumentError(R"(on_error must be "raise" or "mask"; got ")", on_error, "\"");
  }
  options.batch.mask_errors = on_error == "mask";
  options.batch.fill_value = fill_value;
  options.region = roi.region();
  options.per_sample_regions = per_sample_regions;
  if (options.region) {
    std::vector<int> all(dataset.stored_field_count());
    std::iota(all.begin(), all.end(), 0);
    options.batch.cut_fields = roi_fields.value_or(all);
  }
  options.threads = num_threads;
  options.read_ahead = std::max(options.read_ahead, prefetch_queue_depth);
  return options;
}

}  // namespace sampletrack
