// The description of a dataset: the arguments that say which samples exist, as the user gave them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/format.h"

namespace sampletrack {

// What fn.readers.file takes for finding files in the folders of classes.
struct FolderFilters {
  std::optional<std::vector<std::string>> files, folders;
  bool case_sensitive = false;
};

enum class LabelSource : uint8_t { kNone, kFolder, kGiven, kTable, kPosition };

struct DatasetSpec {
  std::optional<std::string> file_root;
  std::optional<std::vector<std::string>> files;
  std::optional<std::string> file_list;
  std::optional<std::string> file_filter;
  std::optional<std::vector<std::string>> fields;
  bool rows = false;
  std::string format = "npy";  // of the fields whose entries do not end with .npy or .npz
  FormatOptions format_options;
  FolderFilters filters;

  std::string labels_from;
  std::optional<std::vector<int64_t>> labels;
  std::optional<std::vector<std::string>> label_texts, columns;
  std::optional<std::vector<int>> column_positions;

  // For a reader of a dataset that is open already.
  std::optional<std::string> catalog, fingerprint;

  // The one list of them. The operator's schema, the operator and the binding all go through it.
  template <typename Visit>
  void for_each_argument(const Visit& visit) {
    visit("file_root", file_root, "The folder that holds the data.");
    visit("files", files, "The files, in index order.");
    visit("file_list", file_list, "A text file with one name on each line.");
    visit("file_filter", file_filter, "The names to find; ``*.npy`` by default.");
    visit("fields", fields,
          "One entry for each output: ``*_x.npy``, ``x.npy`` or ``*.npz:image``.");
    visit("rows", rows, "Each file holds many samples, which are its rows.");
    // An underscore hides one from DALI's documentation. Python makes these of what users give.
    visit("_format", format, "The name that the format was registered under.");
    format_options.for_each_argument(visit);
    visit("_file_filters", filters.files, "The files to find in the classes' folders.");
    visit("_dir_filters", filters.folders, "The folders that are classes.");
    visit("_case_sensitive_filter", filters.case_sensitive, "For both kinds of filter.");
    visit("_labels_from", labels_from, "``folder``, ``given``, ``table`` or ``position``.");
    visit("_labels", labels, "The given labels, if they are numbers.");
    visit("_label_texts", label_texts, "The given labels, if they are text.");
    visit("_columns", columns, "The headings of the table's names and labels.");
    visit("_column_positions", column_positions, "Their positions instead.");
    visit("_catalog", catalog, "The listing to use, if this process has it.");
    visit("_fingerprint", fingerprint, "The one that the dataset must have.");
  }

  LabelSource label_source() const;
  // Whether files are found, and labels typed, as by fn.readers.file.
  bool reads_like_dali() const { return format == "bytes"; }

  // Without the labels.
  size_t stored_field_count() const;
  size_t field_count() const {
    return stored_field_count() + size_t{label_source() != LabelSource::kNone};
  }

  // Throws ArgumentError for all that is wrong with it whatever the storage holds.
  void validate() const;
};

}  // namespace sampletrack
