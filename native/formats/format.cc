#include "formats/format.h"

#include <utility>

#include "base/registry.h"

namespace sampletrack {
namespace {

Registry<Format>& formats() {
  static Registry<Format> registry;
  return registry;
}

}  // namespace

bool register_format(const std::string& name, Format format) {
  formats().add(name, std::move(format));
  return true;
}

Format find_format(std::string_view name) {
  auto format = formats().find(name);
  if (!format)
    throw ArgumentError("there is no format called \"", name, "\"; there is ", formats().names());
  return std::move(*format);
}

}  // namespace sampletrack
