// From a format's name to the code that reads it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/problems.h"
#include "formats/field_source.h"

namespace sampletrack {

using FieldSources = std::vector<std::unique_ptr<FieldSource>>;

struct Format {
  // The files to find when the user gives only a folder, such as "*.npy".
  std::string filter;
  // It is given all its fields at once, so that they can be checked against each other, and can
  // share what they hold in memory.
  std::function<FieldSources(const FieldContext&, std::vector<FieldFiles>, Problems&)> open;
};

// It returns true, so that the format's own file can make the call to initialise a constant.
bool register_format(const std::string& name, Format format);

Format find_format(std::string_view name);

}  // namespace sampletrack
