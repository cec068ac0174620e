// Matching file names: `file_filter`, and the entries of `fields`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sampletrack {

// A shell pattern on the file's name, or on its relative path if the pattern has a slash.
bool matches_filter(const std::string& filter, const std::string& path);

// "x.npy", "masks/*.npy", "*.npz:image" or "table.npy:age".
struct FieldSpec {
  explicit FieldSpec(std::string_view entry);

  bool is_pattern() const { return path.find('*') != std::string::npos; }

  // The text that pairs `name` with its partners: its folders and what `*` matched.
  std::optional<std::string> key(std::string_view name) const;

  // The name that a file with this key would have.
  std::string name_for(std::string_view key) const;

  std::string text;
  std::string path;
  std::string member;
  bool any_form = false;  // whether key() takes all Unicode forms of a name for one
};

}  // namespace sampletrack
