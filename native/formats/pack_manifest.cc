#include "formats/pack_manifest.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/paths.h"

namespace sampletrack {
namespace {

constexpr std::string_view kHeading = "sampletrack pack ";
constexpr int kVersion = 1;

// `pack` writes letters and digits of any script, "_" and "-".
bool is_field_name(std::string_view name) {
  return is_utf8(name) && std::ranges::all_of(name, [](char c) {
           return static_cast<uint8_t>(c) >= 0x80 || (lower(c) >= 'a' && lower(c) <= 'z') ||
                  (c >= '0' && c <= '9') || c == '_' || c == '-';
         });
}

}  // namespace

std::optional<PackManifest> PackManifest::read(const Store& store) {
  if (!store.version(kName)) return std::nullopt;
  PackManifest manifest;
  manifest.path_ = concat(store.location(), store.location().ends_with('/') ? "" : "/", kName);
  std::string text;
  try {
    const auto file = store.open(kName, Caching::kCached);
    text = file->read_string(0, file->size());
  } catch (const DataError& error) {
    throw DataError(manifest.path_, ": ", error.what());
  }
  std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  std::string heading;
  std::getline(lines, heading);
  int version = 0;
  if (heading.starts_with(kHeading)) {
    std::from_chars(heading.data() + kHeading.size(), heading.data() + heading.size(), version);
  }
  if (version > kVersion) {
    throw DataError(manifest.path_, ": it starts with \"", heading.substr(0, 40),
                    "\", so the data ", "is packed in format ", version,
                    ", but this release reads format ", kVersion, "; upgrade dali-sampletrack");
  }
  if (heading != concat(kHeading, kVersion)) throw manifest.damaged();
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty()) manifest.lines_.push_back(line);
  }
  return manifest;
}

std::string PackManifest::text_for(const std::vector<std::string>& field_names) {
  std::string text = concat(kHeading, kVersion, "\n");
  for (const std::string& name : field_names) text += name + "\n";
  return text;
}

std::vector<std::string> PackManifest::fields() const {
  if (lines_.empty() || !std::ranges::all_of(lines_, is_field_name)) throw damaged();
  std::vector<std::string> fields = lines_;
  for (std::string& field : fields) field += ".npy";
  return fields;
}

DataError PackManifest::damaged() const {
  return DataError(path_, ": the file is damaged; it should hold the line '", kHeading, kVersion,
                   "' and then one field name per line");
}

}  // namespace sampletrack
