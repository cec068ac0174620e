// The description of a dataset: the arguments that say which samples exist, as the user gave them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sampletrack {

struct DatasetSpec {
  std::optional<std::string> file_root;
  std::optional<std::vector<std::string>> files;
  std::optional<std::string> file_list;
  std::optional<std::string> file_filter;
  std::optional<std::vector<std::string>> fields;
  bool rows = false;
  std::string format = "npy";  // of the fields whose entries do not end with .npy or .npz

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
    // The underscore hides it from DALI's documentation: users choose a format by its reader.
    visit("_format", format, "The name that the format was registered under.");
  }

  size_t field_count() const { return fields && !fields->empty() ? fields->size() : 1; }

  // Throws ArgumentError for all that is wrong with it whatever the storage holds.
  void validate() const;
};

}  // namespace sampletrack
