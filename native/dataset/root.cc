#include "dataset/root.h"

#include <filesystem>

#include "formats/other_kind.h"
#include "formats/pack_manifest.h"
#include "storage/locations.h"

namespace sampletrack {
namespace {

// Throws if there is more to say than that `root` cannot be opened as a folder.
void explain_root(const std::string& root) {
  const StoredAt at(root);
  const auto cause = other_kind_at(*at.store, at.name);
  if (at.store->version(at.name.c_str())) {
    throw ArgumentError(
        "file_root must be a folder, and ", root, " is a file; ",
        cause.value_or("to read its rows, give its folder and name it in fields=[...], and "
                       "if it lists files, pass it as file_list"));
  }
  if (cause) throw DataError(root, ": ", *cause);
  if (root.find('*') != std::string::npos) {
    throw DataError(root, ": there is no such folder; a pattern goes in file_filter or fields");
  }
}

std::shared_ptr<const Store> open_folder(const DatasetSpec& spec) {
  const std::string beside = std::filesystem::path(spec.file_list.value_or("")).parent_path();
  const std::string root = spec.file_root.value_or(beside);
  try {
    return open_store(root.empty() ? "." : root);
  } catch (const DataError&) {
    if (spec.file_root && !root.empty()) explain_root(root);
    throw;
  }
}

void check_pack(const DatasetSpec& spec, const Store& store) {
  const auto manifest = PackManifest::read(store);
  if (!manifest || spec.fields || spec.files || spec.file_list || spec.has_rows()) return;
  std::string fields;
  for (const std::string& field : manifest->fields()) {
    fields += concat(fields.empty() ? "\"" : ", \"", field, "\"");
  }
  throw ArgumentError(store.location(), " is a packed dataset; read it with fields=[", fields, "]");
}

}  // namespace

std::shared_ptr<const Store> open_root(const DatasetSpec& spec) {
  spec.validate();
  auto store = open_folder(spec);
  check_pack(spec, *store);
  return store;
}

}  // namespace sampletrack
