#include "reading/batch_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/notices.h"
#include "reading/general_path.h"
#include "reading/padding.h"

namespace sampletrack {
namespace {

// All the fields go together, so that those that share a file share its requests.
void prefetch(BatchTask& task) {
  for (size_t f = 0; f < task.fields.size(); f++) {
    const FieldState& field = task.fields[f];
    const bool with_data = !field.cut && (!field.usually_deferred || task.deferred_use_cache);
    task.data_prefetched[f] = field.source.plan(task.batch.step.indices, with_data, task.files);
    task.batch.paths[f].prefetched = int64_t{task.data_prefetched[f]};
  }
  task.prefetch();
}

std::vector<float> randoms_for(const Schedule& schedule, const Step& step, int64_t count) {
  std::vector<float> all;
  for (int64_t slot = 0; count > 0 && slot < std::ssize(step.indices); slot++) {
    Draws draws = schedule.draws_for("random", step, slot);
    for (int64_t i = 0; i < count; i++)
      all.push_back(static_cast<float>(draws.next() >> 40) * 0x1p-24F);
  }
  return all;
}

int64_t host_bytes(const Batch& batch) {
  int64_t bytes = 0;
  for (const Column& column : batch.columns) bytes += column.host_bytes();
  return bytes;
}

// One value for the regions of all fields is DALI's argument, and is as silent as there.
void warn_if_fill_is_lost(const BatchOptions& options, size_t f, const Field& field) {
  const DType& dtype = field.exemplar().view.dtype;
  if (dtype.kind == 'f' || (!options.crop && options.fill_values.size() == 1)) return;
  const int bits = dtype.kind == 'b' ? 1 : 8 * static_cast<int>(dtype.size);
  const double lowest = dtype.kind == 'i' ? -std::ldexp(1, bits - 1) : 0;
  const double value = options.fill_value(f);
  if (value >= lowest && value < lowest + std::ldexp(1, bits)) return;
  warn(concat("fill_value ", value, " does not fit ", field.source_info(0), ", which is ",
              dtype.name(),
              ", so that field is padded with the nearest value that does; fill_value may be a ",
              "list with one for each field"));
}

}  // namespace

BatchReader::BatchReader(const Dataset& dataset, BatchOptions options)
    : dataset_(dataset), options_(std::move(options)) {
  const auto count = static_cast<int>(dataset.field_count());
  for (const int field : options_.cut_fields) {
    if (field >= 0 && field < count) continue;
    throw ArgumentError("roi_fields has ", field, ", but the fields are numbered 0 to ", count - 1);
  }
  for (int field = 0; field < count; field++) {
    const bool cut = std::ranges::count(options_.cut_fields, field) > 0;
    if (cut) warn_if_fill_is_lost(options_, field, dataset.field(field));
    fast_paths_.emplace_back(fields_.emplace_back(dataset.field(field), cut, options_));
  }
}

Bands::Use BatchReader::use_of(size_t field) const {
  // A region of a smaller sample would cost a request, which is dearer than the rest of it.
  constexpr int64_t kLargestCut = 1 << 20;
  const FieldState& own = fields_[field];
  const bool bypasses = dataset_.access().caching == Caching::kDirect && !is_remote(own.source);
  return {own.cut, (!own.cut || own.usual_bytes <= kLargestCut) && !bypasses &&
                       (!own.usually_deferred || deferred_use_cache_ || is_remote(own.source))};
}

void BatchReader::read_into(const Lender& lender) {
  for (FieldState& field : fields_) field.lender = lender;
}

void BatchReader::pad_with(size_t field, std::span<const std::byte> element) {
  FieldState& own = fields_.at(field);
  if (std::ssize(element) != own.source.exemplar().view.dtype.size) {
    throw ArgumentError("the fill value is of another type");
  }
  own.padding.assign(element.begin(), element.end());
}

Batch BatchReader::read(const Schedule& schedule, Step step, const std::vector<Region>& regions,
                        ThreadPool& pool, const Gait& gait, Effort& effort) {
  const size_t count = fields_.size();
  BatchTask task{
      .dataset = dataset_,
      .options = options_,
      .fields = fields_,
      .schedule = schedule,
      .regions = regions,
      .pool = pool,
      .gait = gait,
      .deferred_use_cache = deferred_use_cache_,
      .batch = {std::move(step), std::vector<Column>(count), {}, std::vector<PathCounts>(count)}};
  if (gait.prefetches) prefetch(task);
  std::vector<size_t> left;
  for (size_t f = 0; f < count; f++) {
    if (!fast_paths_[f].read(task, f)) left.push_back(f);
  }
  if (!left.empty()) read_general(task, std::move(left));
  for (size_t f = 0; f < count; f++) {
    if (fields_[f].padding.empty()) continue;
    task.batch.own_shapes.push_back(
        {f, pad_column(fields_[f], task.size(), task.batch.columns[f])});
  }
  task.batch.randoms = randoms_for(schedule, task.batch.step, options_.random_count);
  const int64_t fetched = task.close_files();
  effort = task.effort;
  effort.bytes = std::max(effort.bytes + host_bytes(task.batch), fetched);
  return std::move(task.batch);
}

}  // namespace sampletrack
