// From a format's name to the code that reads it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/problems.h"
#include "formats/field_source.h"

namespace sampletrack {

// The arguments of a dataset that only some formats take.
struct FormatOptions {
  std::optional<std::vector<std::string>> index_paths, ext, dtypes;
  std::string missing_component_behavior = "empty";
  bool case_sensitive_extensions = true;
  bool scalar_labels = false;

  template <typename Visit>
  void for_each_argument(const Visit& visit) {
    visit("_index_paths", index_paths, "The containers' index files, if not those beside them.");
    visit("_ext", ext, "WebDataset: the extensions of each output.");
    visit("_dtypes", dtypes, "WebDataset: NumPy's name for the type of each output.");
    visit("_missing_component_behavior", missing_component_behavior,
          "WebDataset: ``empty``, ``skip`` or ``error``.");
    visit("_case_sensitive_extensions", case_sensitive_extensions, "WebDataset: as it says.");
    visit("_scalar_labels", scalar_labels, "RecordIO: a header's own label has no axis.");
  }
};

// The fields that a format is given. They outlive all that it makes of them.
using ListedFields = std::vector<const FieldFiles*>;
using FieldSources = std::vector<std::unique_ptr<FieldSource>>;

// Called for the dataset, and again for each reader of it.
using OpenFields = std::function<FieldSources(const FieldContext&, Problems&)>;

struct Format {
  // The files to find when the user gives only a folder, such as "*.npy".
  std::string filter;
  // Called once, to find out whatever is too slow to find out again for each reader. It is given
  // all its fields at once, so that they can be checked against each other, and can share memory.
  std::function<OpenFields(const Store&, const FormatOptions&, const ListedFields&, Problems&)>
      scan;
  // How many fields it makes of a dataset that has no `fields`.
  std::function<size_t(const FormatOptions&)> field_count = [](const FormatOptions&) { return 1; };
};

// It returns true, so that the format's own file can make the call to initialise a constant.
bool register_format(const std::string& name, Format format);

Format find_format(std::string_view name);

}  // namespace sampletrack
