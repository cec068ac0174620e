#include "formats/pack_manifest.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/paths.h"

namespace sampletrack {
namespace {

constexpr std::string_view kHeading = "sampletrack pack ";
constexpr int kPackVersion = 1;

}  // namespace

bool PackManifest::is_field_name(std::string_view name) {
  const auto is_allowed = [](char c) {
    return static_cast<uint8_t>(c) >= 0x80 || (lower(c) >= 'a' && lower(c) <= 'z') ||
           (c >= '0' && c <= '9') || c == '_' || c == '-';
  };
  const auto length = std::ranges::count_if(name, [](char c) { return (c & 0xC0) != 0x80; });
  return is_utf8(name) && length >= 1 && length <= 60 && !name.starts_with('-') &&
         std::ranges::all_of(name, is_allowed);
}

std::optional<PackManifest> PackManifest::read(const Store& store) {
  if (!store.has(kName)) return std::nullopt;
  PackManifest manifest;
  manifest.path_ = concat(store.location(), store.location().ends_with('/') ? "" : "/", kName);
  // A broken link, say. It names no fields, which matters only if they are needed.
  if (!store.version(kName)) return manifest;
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
  if (version > kPackVersion) {
    throw DataError(manifest.path_, ": it starts with \"", heading.substr(0, 40),
                    "\", so the data ", "is packed in format ", version,
                    ", but this release reads format ", kPackVersion, "; upgrade dali-sampletrack");
  }
  if (heading != concat(kHeading, kPackVersion)) throw manifest.damaged();
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty()) manifest.lines_.push_back(line);
  }
  return manifest;
}

std::string PackManifest::text_for(const std::vector<std::string>& field_names) {
  std::string text = concat(kHeading, kPackVersion, "\n");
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
  return DataError(path_, ": the file is damaged; it should hold the line '", kHeading,
                   kPackVersion, "' and then one field name per line");
}

}  // namespace sampletrack
