// From the reader's data arguments to the files of each field, paired.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/file.h"
#include "core/names.h"

namespace sampletrack {

struct DataOptions {
  std::optional<std::string> file_root;
  std::optional<std::vector<std::string>> files;
  std::optional<std::string> file_list;
  std::optional<std::string> file_filter;
  std::optional<std::vector<std::string>> fields;
  bool rows = false;
};

// Faults of the dataset as a whole. A reader stops at the first; `sampletrack check` wants all.
class Problems {
 public:
  explicit Problems(bool collect) : collect_(collect) {}

  void report(const DataError& error) {
    if (!collect_) throw DataError(error.what());
    found_.emplace_back(error.what());
  }

  const std::vector<std::string>& found() const { return found_; }

 private:
  bool collect_;
  std::vector<std::string> found_;
};

struct FieldFiles {
  std::string entry;  // of `fields`
  std::string member;
  Names names;           // on disk
  Names given;           // as the user spelled them; empty where that cannot differ
  bool paired = true;    // with the other patterns' files, one to one
  bool stacked = false;  // each file holds many samples

  // What the user calls the file, and so what names its samples and enters the fingerprint.
  const char* label(int64_t file) const { return given.empty() ? names[file] : given[file]; }
};

struct Listing {
  Listing(const DataOptions& options, Problems& problems);

  std::string root_path;
  Folder root;
  std::vector<FieldFiles> fields;
};

}  // namespace sampletrack
