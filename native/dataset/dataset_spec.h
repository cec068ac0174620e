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
  std::optional<int64_t> window, stride;
  // One for all the fields, or one for each. An empty one was not given.
  std::vector<std::string> field_dtypes, row_shapes;
  std::string format = "npy";  // of the fields whose entries do not end with .npy or .npz
  FormatOptions format_options;
  FolderFilters filters;

  std::string labels_from;
  std::optional<std::vector<int64_t>> labels;
  std::optional<std::vector<std::string>> label_texts, columns;
  std::optional<std::vector<int>> column_positions;

  // Of a concatenation, as spec_to_text() gives them. It then has none of the arguments above.
  std::vector<std::string> parts;

  // For a reader of a dataset that is open already. `catalog` has a word for each part.
  std::optional<std::string> catalog, fingerprint;
  // A reader's argument, and not the dataset's: see companion.h.
  std::optional<std::string> companion;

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
    visit("window", window, "A sample is this many consecutive rows of one file.");
    visit("stride", stride, "The rows from one window to the next; `window` by default.");
    // An underscore hides one from DALI's documentation. Python makes these of what users give.
    visit("_format", format, "The name that the format was registered under.");
    visit("_field_dtypes", field_dtypes, "The types to read, as a .npy header spells them.");
    visit("_row_shapes", row_shapes, "The extents of a headerless file's rows, between spaces.");
    visit("_parts", parts, "The datasets to concatenate.");
    format_options.for_each_argument(visit);
    visit("_file_filters", filters.files, "The files to find in the classes' folders.");
    visit("_dir_filters", filters.folders, "The folders that are classes.");
    visit("_case_sensitive_filter", filters.case_sensitive, "For both kinds of filter.");
    visit("_labels_from", labels_from, "``folder``, ``given``, ``table`` or ``position``.");
    visit("_labels", labels, "The given labels, if they are numbers.");
    visit("_label_texts", label_texts, "The given labels, if they are text.");
    visit("_columns", columns, "The headings of the table's names and labels.");
    visit("_column_positions", column_positions, "Their positions instead.");
    visit("_companion", companion, "What the commands know of `crop_centers`.");
    visit("_catalog", catalog, "The listing to use, if this process has it.");
    visit("_fingerprint", fingerprint, "The one that the dataset must have.");
  }

  bool has_rows() const { return rows || window; }
  ArrayOptions array_options(size_t field) const;

  LabelSource label_source() const;
  // Whether files are found, and labels typed, as by fn.readers.file.
  bool reads_like_dali() const { return format == "bytes"; }

  // Without the labels.
  size_t stored_field_count() const;
  size_t field_count() const;

  // Throws ArgumentError for all that is wrong with it whatever the storage holds.
  void validate() const;
};

}  // namespace sampletrack
