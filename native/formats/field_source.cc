#include "formats/field_source.h"

#include "base/paths.h"
#include "storage/limits.h"

namespace sampletrack {

void FieldSource::add_to_fingerprint(Hash& hash) const {
  hash.add(files.member);
  hash.add(files.names.size());
  // The folder that all names share is left out where it only says where the dataset lies.
  const bool is_relative = files.names.empty() || (context.rooted && !is_absolute(files.label(0)));
  const size_t skip = is_relative ? 0 : files.shared_folder().size();
  for (int64_t i = 0; i < files.names.size(); i++) {
    hash.add(without_dot_slash(files.label(i)).substr(skip));
  }
}

const FastReads& FieldSource::fast_reads() const {
  static const FastReads none;
  return none;
}

std::string name_of(const FieldSource& source, int64_t index) {
  std::string name;
  source.write_name(index, name);
  return name;
}

Sample locate(const FieldSource& source, int64_t index, bool refresh) {
  const Store& store = source.context.store;
  // A batch that holds the file open then sees its new version.
  if (refresh && !source.files.names.empty()) {
    close_held(store, source.files.names[source.starts.group_of(index)]);
  }
  Sample sample = source.find(index, refresh);
  if (sample.store == nullptr) sample.store = &store;
  sample.box = Box::whole(sample.view.shape);
  source.files.require_usual_kind(sample.view);
  return sample;
}

DataError blame(const FieldSource& source, int64_t index, std::string_view cause) {
  const auto& list = source.context.file_list;
  return DataError(name_of(source, index), " (sample ", index, list ? " of " + *list : "",
                   "): ", cause);
}

// Their pages stay cached from epoch to epoch. A larger sample that did not would fault too often.
Locality locality(const FieldSource& source, bool warm, int64_t stored_bytes) {
  constexpr int64_t kLargestSample = 256 << 10;
  constexpr int64_t kMostFiles = 1024;
  const bool stays = source.files.usual().view.bytes() <= kLargestSample &&
                     source.files.names.size() <= kMostFiles && stored_bytes <= memory_limit() / 2;
  return warm && source.context.access.may_map && stays ? Locality::kResident : Locality::kUnknown;
}

std::optional<int64_t> FilesByName::find(const FieldFiles& files, std::string_view name) const {
  std::call_once(built_, [&] {
    for (int64_t i = 0; i < files.names.size(); i++) {
      numbers_.emplace(without_dot_slash(files.label(i)), i);
    }
    for (int64_t i = 0; i < files.given.size(); i++) {
      numbers_.emplace(without_dot_slash(files.names[i]), i);
    }
  });
  const auto found = numbers_.find(without_dot_slash(name));
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace sampletrack
