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

bool register_format(std::string name, Format format) {
  formats().add(std::move(name), std::move(format));
  return true;
}

Format find_format(std::string_view name) {
  auto format = formats().find(name);
  if (!format) throw ArgumentError("there is no format called \"", name, "\"");
  return std::move(*format);
}

}  // namespace sampletrack
