// Reads located samples on one thread, with at most one file open.
#pragma once

#include <memory>
#include <optional>

#include "reading/dataset.h"

namespace sampletrack {

// A file that is rewritten in place can change between its header and its data, so what was read
// counts only once finish() has returned. Rows of one file share the opening and the check.
class SampleReader {
 public:
  SampleReader(const Dataset& dataset, bool direct) : dataset_(dataset), direct_(direct) {}
  explicit SampleReader(const Dataset& dataset) : SampleReader(dataset, dataset.access().direct) {}

  bool is_on(const Sample& sample) const;

  // The sample's file. Moving to another file finishes the last one.
  const File& open(const Sample& sample);

  void read(const Sample& sample, const Box& box, float fill_value, std::byte* out);
  void prefetch(const Sample& sample);
  void finish();

 private:
  void move_to(const Sample& sample);

  const Dataset& dataset_;
  bool direct_;
  const char* name_ = nullptr;
  Stamp stamp_;
  std::shared_ptr<const StackLayout> stack_;
  std::optional<File> file_;
};

// How often a sample whose file keeps changing is read before that becomes its error.
constexpr int kMaxAttempts = 4;

struct LoadedSample {
  DType dtype;
  Shape shape;
  std::unique_ptr<std::byte[]> data;
};

// One whole sample. Errors name it.
LoadedSample load_sample(const Dataset& dataset, size_t field, int64_t index);

}  // namespace sampletrack
