// The parts of a file's name.
#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace sampletrack {

// Where the last component starts. With no slash, npos + 1 is 0.
inline size_t base_of(std::string_view path) { return path.rfind('/') + 1; }

// The name with its extension in lower case.
inline std::string fold_extension(std::string_view name) {
  std::string folded(name);
  const size_t dot = folded.rfind('.');
  if (dot != std::string::npos && dot >= base_of(name)) {
    for (size_t i = dot; i < folded.size(); i++) folded[i] = lower(folded[i]);
  }
  return folded;
}

// ".jpg", or "" if the last component has no dot after its start.
inline std::string_view extension_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot != std::string_view::npos && dot > base_of(name) ? name.substr(dot) : "";
}

inline std::string_view without_dot_slash(std::string_view name) {
  while (name.starts_with("./")) name.remove_prefix(2);
  return name;
}

}  // namespace sampletrack
