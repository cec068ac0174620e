// Reads located samples on one thread, with at most one file open.
#pragma once

#include <memory>

#include "dataset/dataset.h"

namespace sampletrack {

// A file that is rewritten in place can change between its header and its data, so what was read
// counts only once finish() has returned. Rows of one file share the opening and the check.
class SampleReader {
 public:
  SampleReader(const Store& store, Caching caching) : store_(store), caching_(caching) {}
  explicit SampleReader(const Dataset& dataset)
      : SampleReader(dataset.store(), dataset.access().caching) {}

  bool is_on(const Sample& sample) const;

  // The sample's file. Moving to another file finishes the last one.
  const File& open(const Sample& sample);

  void read(const Sample& sample, const Box& box, float fill_value, std::byte* out);
  // False if its bytes are in memory already.
  bool prefetch(const Sample& sample);
  void finish();

 private:
  void move_to(const Sample& sample);

  const Store& store_;
  Caching caching_;
  const char* name_ = nullptr;
  Version version_;
  std::shared_ptr<const FileIndex> index_;
  std::unique_ptr<File> file_;
};

}  // namespace sampletrack
