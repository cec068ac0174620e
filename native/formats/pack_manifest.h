// The file that marks a folder as a pack and names its fields. docs/packing.md has the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/store.h"

namespace sampletrack {

class PackManifest {
 public:
  static constexpr const char* kName = "sampletrack-pack.txt";

  // Empty unless the store's root is a pack. Throws if the pack is of a later version.
  static std::optional<PackManifest> read(const Store& store);

  // 1 to 60 letters, digits, "_" and "-", but no "-" first. All beyond ASCII counts as letters.
  static bool is_field_name(std::string_view name);

  static std::string text_for(const std::vector<std::string>& field_names);

  // The reader's `fields`. Only this needs the names to be sound.
  std::vector<std::string> fields() const;

 private:
  DataError damaged() const;

  std::string path_;
  std::vector<std::string> lines_;
};

}  // namespace sampletrack
