// What one file of a dataset holds and whether it is sound, for `check` and `pack`.
#pragma once

#include "reading/dataset.h"

namespace sampletrack {

// Errors and warnings name the file.
class FileSurvey {
 public:
  // Checks the header against the file's size and the field's dtype and rank, and reads no data.
  // The file must contribute samples or be an empty stack.
  FileSurvey(const Dataset& dataset, size_t field, int64_t file);

  // Reads the next piece of the array and returns its size, which is 0 once all is read. Going by
  // pieces bounds the memory, and lets the caller show progress or stop. The last one verifies an
  // archive's checksum.
  int64_t read_piece();

  bool has_samples = true;  // if not, its dtype and shapes say nothing of the field's
  DType dtype;
  Shape smallest;  // axis by axis, over the file's samples
  Shape largest;
  int64_t data_bytes = 0;
  int64_t total_bytes = 0;  // of all the pieces
  bool has_checksum = false;
  bool reading_verifies = false;      // reading all its samples does what the pieces do
  std::vector<std::string> warnings;  // of bytes that the reader, like np.load, passes over

 private:
  void open();
  void measure_stack(const StackLayout& layout);
  void look_past_the_data();
  int64_t look_past(const std::string& name, const File& file, const StoredArray& array);
  void note(const std::string& name, const std::string& cause);
  DataError blame(const DataError& error) const;

  const Dataset& dataset_;
  size_t field_;
  int64_t file_;
  std::shared_ptr<const File> opened_;
  StoredArray array_;
  int64_t start_ = 0;  // of the array's header in its source
  int64_t done_ = 0;
  uint32_t checksum_ = 0;
};

}  // namespace sampletrack
