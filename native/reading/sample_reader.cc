#include "reading/sample_reader.h"

#include <utility>

#include "core/gather.h"
#include "core/spans.h"

namespace sampletrack {

bool SampleReader::is_on(const Sample& sample) const {
  return name_ == sample.name && stamp_ == sample.stamp && stack_ == sample.stack;
}

void SampleReader::move_to(const Sample& sample) {
  if (is_on(sample)) return;
  finish();
  name_ = sample.name;
  stamp_ = sample.stamp;
  stack_ = sample.stack;
}

const File& SampleReader::open(const Sample& sample) {
  move_to(sample);
  if (!file_) return file_.emplace(dataset_.catalog().root(), name_, direct_);
  return *file_;
}

void SampleReader::read(const Sample& sample, const Box& box, float fill_value, std::byte* out) {
  if (sample.stack) move_to(sample);  // A stack that is held in memory can go stale too.
  gather(sample.bytes ? *sample.bytes : open(sample), sample.view, box, fill_value, out);
}

void SampleReader::prefetch(const Sample& sample) {
  if (sample.bytes) return;
  const File& file = open(sample);
  for_each_span(sample.view, sample.box, kMaxSpanBytes,
                [&file](const Span& span) { file.prefetch(span.offset, span.length); });
}

void SampleReader::finish() {
  const char* name = std::exchange(name_, nullptr);
  const std::optional<File> file = std::exchange(file_, std::nullopt);
  if (name == nullptr) return;
  const Folder& root = dataset_.catalog().root();
  require_same(file ? stamp_of(file->fd()) : root.stamp(name), stamp_);
  if (stack_ && !stack_->shapes_are_current(root)) {
    throw DataError("its table of shapes changed while it was being read");
  }
}

LoadedSample load_sample(const Dataset& dataset, size_t field, int64_t index) {
  for (int attempt = 1;; attempt++) {
    try {
      const Sample sample = dataset.locate(field, index, attempt > 1);
      auto data = std::make_unique_for_overwrite<std::byte[]>(sample.output_bytes());
      SampleReader reader(dataset);
      reader.read(sample, sample.box, 0, data.get());
      reader.finish();
      return {sample.view.dtype, sample.view.shape, std::move(data)};
    } catch (const DataError& error) {
      if (attempt == kMaxAttempts) throw dataset.catalog().blame(field, index, error.what());
    }
  }
}

}  // namespace sampletrack
