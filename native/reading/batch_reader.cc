#include "reading/batch_reader.h"

#include <sys/resource.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/zip.h"
#include "reading/sample_reader.h"

namespace sampletrack {
namespace {

int64_t bytes_this_thread_read_from_disk() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock * 512;
}

// The region is that of the complex array, so its last axis of 2 is never cut.
Box resolve(const Region& region, const View& view) {
  Box box = region.resolve(view.numpy_shape());
  if (view.dtype.complex) {
    box.start.push_back(0);
    box.shape.push_back(2);
  }
  return box;
}

}  // namespace

class BatchReader::Job {
 public:
  Job(BatchReader& reader, const Schedule& schedule, Step step, const std::vector<Region>& regions,
      ThreadPool& pool)
      : reader_(reader),
        dataset_(reader.dataset_),
        schedule_(schedule),
        regions_(regions),
        pool_(pool),
        size_(std::ssize(step.indices)),
        cold_(reader.cold_ && !dataset_.access().direct),
        batch_{std::move(step), std::vector<Column>(reader.fields_.size()), {}},
        indices_(batch_.step.indices) {}

  Batch run() {
    std::vector<size_t> general;
    for (size_t f = 0; f < field_count(); f++) {
      if (cold_) prefetch_files(f);
    }
    for (size_t f = 0; f < field_count(); f++) {
      if (!read_uniform(f)) general.push_back(f);
    }
    if (!general.empty()) read_general(std::move(general));
    // Prefetching costs about as much as one miss in 32 does.
    int64_t bytes = 0;
    for (const auto& column : batch_.columns) {
      bytes += column.bytes;
      for (const auto& unread : column.deferred) bytes -= unread.sample.output_bytes();
    }
    reader_.cold_ = disk_bytes_ * 32 > bytes;
    return std::move(batch_);
  }

 private:
  struct Fault {
    size_t field;
    std::string cause;
  };

  struct Slot {
    std::vector<std::optional<Sample>> samples;  // by field
    std::optional<Fault> fault;
    int attempts = 0;
    std::optional<Region> region;  // of a stand-in, which the slot's own may not fit
  };

  size_t field_count() const { return reader_.fields_.size(); }
  std::span<const int64_t> indices(int64_t first, int64_t last) const {
    return std::span(indices_).subspan(first, last - first);
  }

  // Calls task(first, last) for runs of slots, each long enough to outweigh its hand-over.
  template <typename Task>
  void for_each_run(size_t f, const Task& task) {
    constexpr int64_t kRunBytes = 512 << 10;
    const int64_t share = (size_ + pool_.size() - 1) / pool_.size();
    const int64_t pitch =
        std::clamp<int64_t>(kRunBytes / (reader_.fields_[f].usual_bytes + 1), 1, share);
    pool_.parallel_for((size_ + pitch - 1) / pitch, [&](int64_t run) {
      const int64_t before = bytes_this_thread_read_from_disk();
      task(run * pitch, std::min(size_, (run + 1) * pitch));
      disk_bytes_ += bytes_this_thread_read_from_disk() - before;
    });
  }

  bool prefetches_whole_files(size_t f) const {
    const FieldState& state = reader_.fields_[f];
    return !dataset_.catalog().fields()[f].stacked && !state.cut &&
           (!state.usually_deferred || reader_.deferred_use_cache_);
  }

  void prefetch_files(size_t f) {
    const Field& field = dataset_.catalog().fields()[f];
    if (field.stacked) return;
    const int64_t bytes =
        kBlock + (prefetches_whole_files(f) ? 2 * reader_.fields_[f].usual_bytes : 0);
    for_each_run(f, [&](int64_t first, int64_t last) {
      for (const int64_t index : indices(first, last)) {
        prefetch(dataset_.catalog().root().open(field.names[index]), 0, bytes);
      }
    });
  }

  bool read_uniform(size_t f) {
    FieldState& state = reader_.fields_[f];
    if (state.cut || state.usually_deferred || !state.uniform.should_try()) return false;
    if (cold_ && dataset_.catalog().fields()[f].stacked) {
      for_each_run(f, [&](int64_t a, int64_t b) { state.uniform.prefetch_rows(indices(a, b)); });
    }
    const View& usual = dataset_.exemplar(f).view;
    Column column{usual.dtype, usual.shape.size(),
                  {},          checked_bytes({{size_, state.usual_bytes}}, 1),
                  {},          {}};
    column.host = state.buffers.take(column.bytes);
    std::atomic<bool> hit = true;
    for_each_run(f, [&](int64_t first, int64_t last) {
      std::byte* out = column.host.get() + first * state.usual_bytes;
      if (hit && !state.uniform.read(indices(first, last), out, !cold_)) hit = false;
    });
    state.uniform.record(hit);
    if (!hit) return false;
    column.shapes.reserve(size_ * column.rank);
    for (int64_t slot = 0; slot < size_; slot++) {
      column.shapes.insert(column.shapes.end(), usual.shape.begin(), usual.shape.end());
    }
    batch_.columns[f] = std::move(column);
    return true;
  }

  // Goes round until every slot is read: a file that changed is located again, and an unreadable
  // sample is an error or is replaced.
  void read_general(std::vector<size_t> fields) {
    slots_.resize(size_);
    for (auto& slot : slots_) slot.samples.resize(field_count());
    const auto failed = [](const Slot& slot) { return slot.fault.has_value(); };
    for (;;) {
      for (const size_t f : fields) locate(f);
      for (const size_t f : fields) {
        if (std::ranges::none_of(slots_, failed)) fill(f);
      }
      if (std::ranges::none_of(slots_, failed)) return;
      if (!recover()) continue;
      fields.clear();
      for (size_t f = 0; f < field_count(); f++) fields.push_back(f);
    }
  }

  void locate(size_t f) {
    for_each_run(f, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; i++) {
        Slot& slot = slots_[i];
        if (slot.fault || slot.samples[f]) continue;
        try {
          Sample sample = dataset_.locate(f, indices_[i], slot.attempts > 0);
          if (reader_.fields_[f].cut) cut(f, i, sample);
          slot.samples[f] = std::move(sample);
        } catch (const DataError& error) {
          slot.fault = {f, error.what()};
        }
      }
    });
  }

  void cut(size_t f, int64_t slot, Sample& sample) const {
    try {
      const auto& own = slots_[slot].region;
      sample.box = resolve(own ? *own : regions_[regions_.size() == 1 ? 0 : slot], sample.view);
      checked_bytes(sample.box.shape, sample.view.dtype.size);
    } catch (const std::exception& error) {
      const Field& field = dataset_.catalog().fields()[f];
      // A row's source_info has its member already.
      const auto cause = about_member(field.stacked ? "" : field.member, error.what());
      throw ArgumentError(dataset_.catalog().blame(f, indices_[slot], cause).what());
    }
  }

  bool is_deferred(const Sample& sample) const {
    const auto& from = reader_.options_.defer_from;
    if (!from || *from == 0) return from.has_value();
    // Cutting a Fortran-order sample into pieces would read its file once for each.
    return sample.output_bytes() >= *from && !sample.bytes && sample.view.is_contiguous();
  }

  void fill(size_t f) {
    const View& usual = dataset_.exemplar(f).view;
    Column column{usual.dtype, usual.shape.size(), {}, 0, {}, {}};
    std::vector<const Sample*> samples;
    std::vector<int64_t> offsets;
    int64_t host_bytes = 0;
    for (int64_t i = 0; i < size_; i++) {
      const Sample& sample = slots_[i].samples[f].value();  // NOLINT(*-unchecked-optional-access)
      column.shapes.insert(column.shapes.end(), sample.box.shape.begin(), sample.box.shape.end());
      samples.push_back(&sample);
      offsets.push_back(host_bytes);
      if (is_deferred(sample)) {
        column.deferred.push_back({i, column.bytes, sample});
      } else {
        host_bytes += sample.output_bytes();
      }
      column.bytes = checked_bytes({{column.bytes + sample.output_bytes()}}, 1);
    }
    column.host = reader_.fields_[f].buffers.take(host_bytes);
    if (cold_ && !prefetches_whole_files(f)) {
      for_each_sample(f, [&](SampleReader& reader, int64_t i) {
        if (!is_deferred(*samples[i]) || reader_.deferred_use_cache_) reader.prefetch(*samples[i]);
      });
    }
    for_each_sample(f, [&](SampleReader& reader, int64_t i) {
      if (is_deferred(*samples[i])) return;
      reader.read(*samples[i], samples[i]->box, reader_.options_.fill_value,
                  column.host.get() + offsets[i]);
    });
    batch_.columns[f] = std::move(column);
  }

  // A failure may belong to any sample that shared its check, so those that have failed before
  // are checked one by one.
  template <typename Action>
  void for_each_sample(size_t f, const Action& action) {
    for_each_run(f, [&](int64_t first, int64_t last) {
      while (first < last) {
        int64_t end = first + 1;
        while (end < last && slots_[first].attempts == 0 && slots_[end].attempts == 0) end++;
        try {
          SampleReader reader(dataset_);
          for (int64_t i = first; i < end; i++) action(reader, i);
          reader.finish();
        } catch (const DataError& error) {
          for (int64_t i = first; i < end; i++) slots_[i].fault = {f, error.what()};
        }
        first = end;
      }
    });
  }

  // Returns whether any sample was replaced.
  bool recover() {
    std::optional<DataError> first_lost;
    for (int64_t i = 0; i < size_; i++) {
      Slot& slot = slots_[i];
      if (!slot.fault) continue;
      if (++slot.attempts == kMaxAttempts) {
        const auto& [field, cause] = *slot.fault;
        if (!first_lost) first_lost = dataset_.catalog().blame(field, indices_[i], cause);
        if (!reader_.options_.mask_errors) throw DataError(first_lost->what());
        unreadable_.insert(indices_[i]);
        if (batch_.step.valid[i]) batch_.masked.push_back({field, indices_[i], cause});
      }
      slot.samples.assign(field_count(), std::nullopt);
      slot.fault.reset();
    }
    if (!first_lost) return false;
    const int64_t stand_in = find_stand_in(*first_lost);
    const int64_t home = std::ranges::find(indices_, stand_in) - indices_.begin();
    for (int64_t i = 0; i < size_; i++) {
      if (slots_[i].attempts < kMaxAttempts) continue;
      if (regions_.size() == static_cast<size_t>(size_))
        slots_[i].region = loose_region(home < size_ ? home : i);
      indices_[i] = stand_in;
      batch_.step.valid[i] = 0;
      slots_[i].attempts = 0;
    }
    return true;
  }

  Region loose_region(int64_t slot) const {
    Region region = slots_[slot].region.value_or(regions_[slot]);
    if (region.bounds == Bounds::kError) region.bounds = Bounds::kPad;
    return region;
  }

  bool can_locate(int64_t index) const {
    try {
      for (size_t f = 0; f < field_count(); f++) dataset_.locate(f, index, true);
    } catch (const DataError&) {
      return false;
    }
    return true;
  }

  // Another sample of the batch if one is left, and otherwise one from elsewhere in the epoch's
  // order. The rest of the dataset may be held out.
  int64_t find_stand_in(const DataError& lost) {
    for (const int64_t index : indices_) {
      if (!unreadable_.contains(index)) return index;
    }
    const int64_t most_tried = size_ + Dataset::kMaxProbes;
    for (; attempt_ < schedule_.length() && std::ssize(unreadable_) < most_tried; attempt_++) {
      const int64_t index = schedule_.stand_in(attempt_);
      if (!unreadable_.contains(index) && can_locate(index)) return index;
      unreadable_.insert(index);
    }
    // Where nearly all is lost, this one was readable when the dataset was opened.
    const int64_t known = dataset_.exemplar(0).index;
    if (!unreadable_.contains(known) && schedule_.contains(known) && can_locate(known))
      return known;
    throw DataError("none of the ", unreadable_.size(), " samples that were tried from the ",
                    "epoch's order is readable, so nothing can stand in for ", lost.what());
  }

  BatchReader& reader_;
  const Dataset& dataset_;
  const Schedule& schedule_;
  const std::vector<Region>& regions_;
  ThreadPool& pool_;
  int64_t size_;
  bool cold_;
  Batch batch_;
  std::vector<int64_t>& indices_;
  std::atomic<int64_t> disk_bytes_ = 0;
  std::vector<Slot> slots_;
  std::unordered_set<int64_t> unreadable_;
  int64_t attempt_ = 0;  // the schedule's stand-ins before this one are unreadable
};

BatchReader::FieldState::FieldState(const Dataset& dataset, size_t field,
                                    const BatchOptions& options)
    : uniform(dataset, field),
      usual_bytes(dataset.exemplar(field).view.bytes()),
      cut(std::ranges::count(options.cut_fields, field) > 0),
      usually_deferred(options.defer_from && usual_bytes >= *options.defer_from) {}

BatchReader::BatchReader(const Dataset& dataset, BatchOptions options)
    : dataset_(dataset), options_(std::move(options)) {
  const auto count = std::ssize(dataset.catalog().fields());
  for (const int field : options_.cut_fields) {
    if (field >= 0 && field < count) continue;
    throw ArgumentError("roi_fields has ", field, ", but the fields are numbered 0 to ", count - 1);
  }
  for (int64_t field = 0; field < count; field++) fields_.emplace_back(dataset, field, options_);
}

Batch BatchReader::read(const Schedule& schedule, Step step, const std::vector<Region>& regions,
                        ThreadPool& pool) {
  return Job(*this, schedule, std::move(step), regions, pool).run();
}

}  // namespace sampletrack
