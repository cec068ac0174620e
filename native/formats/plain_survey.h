// The survey of a format with no checksums: its samples can be located, and its file can be read.
#pragma once

#include <functional>
#include <memory>

#include "formats/file_survey.h"
#include "storage/store.h"

namespace sampletrack {

class PlainSurvey : public FileSurvey {
 public:
  // Adds the file's name to a cause.
  using Blame = std::function<DataError(std::string_view cause)>;

  explicit PlainSurvey(Blame blame);

  // Makes this the file whose pieces are read, and shows it to `inspect`.
  void open(
      const Store& store, const char* name,
      const std::function<void(const File&)>& inspect = [](const File&) {});
  void add(const View& sample);

  int64_t read_piece() override;

 private:
  Blame blame_;
  std::unique_ptr<File> file_;
  int64_t done_ = 0;
};

}  // namespace sampletrack
