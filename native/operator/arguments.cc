#include "operator/arguments.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <optional>
#include <string>

namespace sampletrack {
namespace {

using dali::OpSpec;

template <typename T>
std::optional<T> given(const OpSpec& spec, const char* name) {
  if (!spec.HasArgument(name)) return std::nullopt;
  return spec.GetArgument<T>(name);
}

template <typename T>
std::optional<std::vector<T>> given_list(const OpSpec& spec, const char* name) {
  if (!spec.HasArgument(name)) return std::nullopt;
  return spec.GetRepeatedArgument<T>(name);
}

// DALI passes only UTF-8, so any other byte of a name comes as a NUL and two hexadecimal digits.
void unescape(std::string& name) {
  for (size_t at = 0; (at = name.find('\0', at)) != std::string::npos; at++) {
    const std::string digits = name.substr(at + 1, 2);
    uint8_t byte = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16);
    name.replace(at, 3, 1, static_cast<char>(byte));
  }
}

std::optional<std::string> given_name(const OpSpec& spec, const char* argument) {
  auto name = given<std::string>(spec, argument);
  if (name) unescape(*name);
  return name;
}

std::optional<std::vector<std::string>> given_names(const OpSpec& spec, const char* argument) {
  auto names = given_list<std::string>(spec, argument);
  if (names) std::ranges::for_each(*names, unescape);
  return names;
}

template <typename Visit>
void for_each_bound(Region& region, const Visit& visit) {
  visit("roi_start", region.start);
  visit("rel_roi_start", region.rel_start);
  visit("roi_end", region.end);
  visit("rel_roi_end", region.rel_end);
  visit("roi_shape", region.shape);
  visit("rel_roi_shape", region.rel_shape);
}

bool read_shuffle(const OpSpec& spec) {
  const auto shuffle = given<bool>(spec, "shuffle");
  const auto after_epoch = given<bool>(spec, "shuffle_after_epoch");
  const auto random = given<bool>(spec, "random_shuffle");
  if (random == true && spec.GetArgument<int>("num_shards") > 1) {
    throw ArgumentError(
        "random_shuffle=True usually comes with a seed for each rank, which would ",
        "make the shards overlap; use shuffle=True and the same seed on every shard");
  }
  if (!after_epoch && !random) return shuffle.value_or(true);
  const bool stock = after_epoch == true || random == true;
  if (stock && shuffle == false) {
    throw ArgumentError("shuffle=False contradicts shuffle_after_epoch or random_shuffle");
  }
  return shuffle.value_or(stock);
}

ScheduleOptions read_schedule(const OpSpec& spec) {
  ScheduleOptions options;
  options.shuffle = read_shuffle(spec);
  options.seed = given<int64_t>(spec, "shuffle_after_epoch_seed")
                     .value_or(given<int64_t>(spec, "seed").value_or(0));
  options.shard_id = spec.GetArgument<int>("shard_id");
  options.num_shards = spec.GetArgument<int>("num_shards");
  options.batch_size = spec.GetArgument<int>("max_batch_size");
  if (!spec.GetArgument<bool>("pad_last_batch")) options.last_batch = LastBatch::kFill;
  if (spec.GetArgument<bool>("drop_last")) options.last_batch = LastBatch::kDrop;
  return options;
}

Bounds read_bounds(const OpSpec& spec) {
  const auto policy = spec.GetArgument<std::string>("out_of_bounds_policy");
  if (policy == "error") return Bounds::kError;
  if (policy == "pad" || policy == "constant" || policy == "const") return Bounds::kPad;
  if (policy == "trim_to_shape") return Bounds::kTrim;
  throw ArgumentError(R"(out_of_bounds_policy must be "error", "pad" or "trim_to_shape"; got ")",
                      policy, "\"");
}

void read_region(const OpSpec& spec, ReaderOptions& options) {
  Region region;
  region.bounds = read_bounds(spec);
  region.axes = given_list<int>(spec, "roi_axes").value_or(std::vector<int>());
  std::string start;
  std::string end;
  for_each_bound(region, [&]<typename T>(const char* name, std::vector<T>& values) {
    if (!spec.ArgumentDefined(name)) return;
    std::string& side = std::string_view(name).ends_with("start") ? start : end;
    if (!side.empty()) throw ArgumentError(side, " and ", name, " are mutually exclusive");
    side = name;
    options.per_sample_regions |= spec.HasTensorArgument(name);
    values = given_list<T>(spec, name).value_or(values);
  });
  if (start.empty() && end.empty()) return;
  options.region = region;
  std::vector<int> all(options.data.fields ? options.data.fields->size() : 1);
  std::iota(all.begin(), all.end(), 0);
  options.batch.cut_fields = given_list<int>(spec, "roi_fields").value_or(all);
}

}  // namespace

ReaderOptions read_options(const OpSpec& spec) {
  ReaderOptions options;
  options.data = {given_name(spec, "file_root"), given_names(spec, "files"),
                  given_name(spec, "file_list"), given_name(spec, "file_filter"),
                  given_names(spec, "fields"),   spec.GetArgument<bool>("rows")};
  options.access.direct = spec.GetArgument<bool>("use_o_direct");
  options.access.may_map = !spec.GetArgument<bool>("dont_use_mmap");
  options.schedule = read_schedule(spec);
  const auto on_error = spec.GetArgument<std::string>("on_error");
  if (on_error != "raise" && on_error != "mask") {
    throw ArgumentError(R"(on_error must be "raise" or "mask"; got ")", on_error, "\"");
  }
  options.batch.mask_errors = on_error == "mask";
  options.batch.fill_value = spec.GetArgument<float>("fill_value");
  read_region(spec, options);
  options.threads = spec.GetArgument<int>("num_threads");
  options.read_ahead = std::max(options.read_ahead, spec.GetArgument<int>("prefetch_queue_depth"));
  return options;
}

std::vector<Region> read_regions(const Region& fixed, const OpSpec& spec, const dali::Workspace& ws,
                                 int batch_size) {
  std::vector<Region> regions(batch_size, fixed);
  for (int slot = 0; slot < batch_size; slot++) {
    for_each_bound(regions[slot], [&]<typename T>(const char* name, std::vector<T>& values) {
      if (!spec.HasTensorArgument(name)) return;
      const auto& input = ws.ArgumentInput(name);
      if (input.num_samples() != batch_size || input.sample_dim() > 1) {
        throw ArgumentError(name, " needs one list of values for each of the batch's ", batch_size,
                            " samples; got ", input.num_samples(), " samples with ",
                            input.sample_dim(), " dimensions");
      }
      if (input.type() != dali::type2id<T>::value) {
        throw ArgumentError(name, " must be ", dali::type2id<T>::value, "; got ", input.type());
      }
      const T* data = input.template tensor<T>(slot);
      values.assign(data, data + input.shape().tensor_size(slot));
    });
  }
  return regions;
}

}  // namespace sampletrack
