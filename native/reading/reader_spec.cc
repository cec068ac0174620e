#include "reading/reader_spec.h"

#include <algorithm>
#include <numeric>

#include "base/notices.h"
#include "base/paths.h"
#include "listing/resolve.h"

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
  if (flags.random_shuffle == true && spec.num_shards.value_or(1) > 1) {
    throw ArgumentError(
        "random_shuffle=True usually comes with a seed for each rank, which would ",
        "make the shards overlap; use shuffle=True and the same seed on every shard");
  }
  if (!flags.shuffles() && (flags.shuffle_after_epoch == true || flags.random_shuffle == true)) {
    throw ArgumentError("shuffle=False contradicts shuffle_after_epoch or random_shuffle");
  }
  const LastBatch kept = spec.pad_last_batch.value_or(true) ? LastBatch::kPad : LastBatch::kFill;
  return {.seed = spec.shuffle_after_epoch_seed.value_or(spec.seed.value_or(0)),
          .shuffle = flags.shuffles(),
          .shard_id = spec.shard_id,
          .num_shards = spec.num_shards.value_or(1),
          .batch_size = spec.batch_size,
          .last_batch = spec.drop_last ? LastBatch::kDrop : kept};
}

Intent intent_of(const ReaderSpec& spec) {
  const bool stock_spelling = spec.flags.shuffle_after_epoch == true && !spec.flags.shuffle &&
                              !spec.shuffle_after_epoch_seed;
  return {.gave_shards = spec.num_shards.has_value(),
          .gave_padding = spec.pad_last_batch.has_value(),
          .gave_blocks = spec.order == "blocks",
          .returns_valid = spec.return_valid,
          .independent = spec.independent,
          .seed_in_doubt = stock_spelling && spec.num_shards.value_or(1) > 1};
}

std::optional<int64_t> open_blocks_of(const ReaderSpec& spec, const Parts& parts) {
  const auto prefers = [](const Part& part) { return part.catalog->description().prefers_blocks; };
  const bool by_blocks =
      spec.order == "blocks" || (spec.order.empty() && std::ranges::any_of(parts, prefers));
  if (by_blocks && spec.flags.shuffles()) return spec.open_blocks.value_or(0);
  if (spec.open_blocks) throw ArgumentError(R"(open_blocks needs shuffle="blocks")");
  return std::nullopt;
}

std::optional<CropOptions> crop_of(const ReaderSpec& spec) {
  if (spec.crop_center_prob != 1 && !spec.crop_centers) {
    throw ArgumentError("crop_center_prob needs crop_centers");
  }
  if (!spec.crop) {
    if (!spec.crop_centers && !spec.return_crop) return std::nullopt;
    throw ArgumentError(spec.return_crop ? "return_crop" : "crop_centers", " needs crop");
  }
  CropOptions crop{{spec.crop->begin(), spec.crop->end()}, or_none(spec.roi.axes), 0};
  if (crop.shape.empty() || std::ranges::min(crop.shape) < 1) {
    throw ArgumentError("crop needs extents of at least 1; got ", shape_text(crop.shape));
  }
  if (has_bounds(spec.roi)) {
    throw ArgumentError("crop chooses the region itself, so it cannot go with roi_start, roi_end, ",
                        "roi_shape or their rel_ forms");
  }
  if (crop.axes.empty()) {
    crop.axes.resize(crop.shape.size());
    std::iota(crop.axes.begin(), crop.axes.end(), -std::ssize(crop.shape));
  } else if (crop.axes.size() != crop.shape.size()) {
    throw ArgumentError("crop has ", crop.shape.size(), " extent(s), but roi_axes has ",
                        crop.axes.size(), " axes");
  }
  if (spec.roi_fields && spec.roi_fields->empty()) {
    throw ArgumentError("roi_fields is empty, so crop would cut nothing");
  }
  const double chance = spec.crop_center_prob;
  const bool is_chance = chance >= 0 && chance <= 1;  // false for NaN too
  if (!is_chance) throw ArgumentError("crop_center_prob must be from 0 to 1; got ", chance);
  if (spec.crop_centers) crop.center_prob = chance;
  return crop;
}

std::optional<CacheOptions> cache_of(const ReaderSpec& spec) {
  if (!spec.cache) {
    if (spec.cache_limit) throw ArgumentError("cache_limit needs cache");
    return std::nullopt;
  }
  if (spec.cache->empty() || scheme_of(*spec.cache) ||
      spec.cache->find('\0') != std::string::npos) {
    throw ArgumentError("cache must be the path of a local folder");
  }
  CacheOptions cache{.folder = *spec.cache, .may_map = !spec.dont_use_mmap};
  if (spec.cache_limit)
    cache.limit = static_cast<int64_t>(byte_count("cache_limit", *spec.cache_limit));
  if (cache.limit > 0 && cache.limit < (64 << 10)) {
    warn(concat("cache_limit is only ", cache.limit,
                " bytes; for more, add a unit, as in \"200G\""));
  }
  return cache;
}

// They are in the fields' order. Those of the fields that are not cut may be left out.
std::vector<float> fill_values_of(const ReaderSpec& spec, const Part& part, std::vector<int> cut) {
  std::ranges::sort(cut);
  const std::vector<float>& given = spec.fill_value;
  if (given.size() == 1) return given;
  const size_t count = part.field_count();
  std::vector<float> values(count);
  if (given.size() == count || given.size() == part.stored_field_count()) {
    std::ranges::copy(given, values.begin());
    return values;
  }
  if (given.empty() || given.size() != cut.size()) {
    throw ArgumentError("fill_value has ", given.size(), " values for ", count, " field(s)");
  }
  for (size_t i = 0; i < cut.size(); i++) {
    if (cut[i] >= 0 && std::cmp_less(cut[i], count)) values[cut[i]] = given[i];
  }
  return values;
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
  options.access.cache = cache_of(*this);
  options.schedule = schedule_of(*this);
  options.intent = intent_of(*this);
  if (on_error != "raise" && on_error != "mask") {
    throw ArgumentError(R"(on_error must be "raise" or "mask"; got ")", on_error, "\"");
  }
  options.batch.mask_errors = on_error == "mask";
  constexpr int kMostRandoms = 1 << 16;
  if (return_random < 0 || return_random > kMostRandoms) {
    throw ArgumentError("return_random must be from 0 to ", kMostRandoms, "; got ", return_random);
  }
  options.batch.random_count = return_random;
  options.subset = subset;
  options.mask_size = mask_size;
  options.batch.crop = crop_of(*this);
  options.data.companion = crop_centers;
  options.region = roi.region();
  options.per_sample_regions = per_sample_regions;
  resolve(options.data, options.access);
  options.open_blocks = open_blocks_of(*this, options.data.parts);
  options.access.holds_blocks = options.open_blocks.has_value();
  const auto is_remote = [](const Part& part) { return part.catalog->store().is_remote(); };
  options.access.holds_direct = use_o_direct && options.open_blocks && !options.access.cache &&
                                std::ranges::none_of(options.data.parts, is_remote);
  if (options.access.holds_direct) options.access.caching = Caching::kCached;
  const auto fewest = std::ranges::min_element(options.data.parts, {}, &Part::stored_field_count);
  if (options.region || crop) {
    std::vector<int> all(fewest->stored_field_count());
    std::iota(all.begin(), all.end(), 0);
    options.batch.cut_fields = roi_fields.value_or(all);
  }
  options.batch.fill_values = fill_values_of(*this, *fewest, options.batch.cut_fields);
  options.threads = num_threads;
  options.read_ahead = std::max(options.read_ahead, prefetch_queue_depth);
  return options;
}

}  // namespace sampletrack
