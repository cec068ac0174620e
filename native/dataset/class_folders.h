// Data that has a folder for each class.
#pragma once

#include <string>
#include <vector>

#include "dataset/dataset_spec.h"
#include "dataset/labels.h"
#include "formats/field_source.h"

namespace sampletrack {

// Shell patterns, of which a name must match one.
class NameFilters {
 public:
  NameFilters(std::vector<std::string> patterns, bool case_sensitive);

  // What fn.readers.file looks for: the kinds of image and audio that DALI decodes.
  static std::vector<std::string> usual();

  bool match(std::string_view name) const;

 private:
  std::vector<std::string> endings_;  // of the patterns that are "*" and then plain text
  std::vector<std::string> others_;
  bool case_sensitive_;
};

// The files, order and labels of fn.readers.file: the files directly in each folder of the root.
// It warns of what that rule passes over, or takes, against expectation.
Labels list_class_folders(const Store& store, const FolderFilters& filters, Names& names);

// For files that are known already. Their classes are the folders at the first level at which their
// paths part, with or without files in this dataset, so that all splits number them alike.
Labels labels_from_folders(const Store& store, const FieldFiles& files);

}  // namespace sampletrack
