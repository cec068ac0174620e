// Warns of masked samples, in a bounded number of lines and a bounded amount of memory.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "dataset/dataset.h"
#include "reading/batch.h"

namespace sampletrack {

// A file is named once for each cause. What is not named is counted: the other rows of a stack,
// and the files beyond the limits. The count is printed whenever it gains a digit.
class MaskLog {
 public:
  explicit MaskLog(const Dataset& dataset) : dataset_(dataset) {}

  void report(std::span<const Masked> masked);

 private:
  // One cause cannot use up the lines, so a lost folder does not hide the next kind of fault.
  static constexpr int64_t kMostFilesPerCause = 20;
  static constexpr int64_t kMostFiles = 100;

  struct Named {
    std::string file;
    std::string cause;
    int64_t index;
  };

  // Whether a line names the sample, now or from before.
  bool name(const Masked& sample);
  std::string describe(const Masked& sample) const;

  const Dataset& dataset_;
  std::vector<Named> named_;
  int64_t unnamed_ = 0;
  int64_t next_count_ = 1;
};

}  // namespace sampletrack
