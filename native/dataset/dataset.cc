#include "dataset/dataset.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <utility>

#include "dataset/listing.h"
#include "dataset/pattern.h"
#include "dataset/root.h"
#include "formats/npy/stored_array.h"

namespace sampletrack {
namespace {

// Labels and masks are often arrays, whatever the samples are.
std::string format_of(const FieldFiles& field, const DatasetSpec& spec) {
  const bool arrays = !field.entry.empty() && has_array_extension(FieldSpec(field.entry).path);
  return arrays ? DatasetSpec().format : spec.format;
}

FieldSources open_fields(const DatasetSpec& spec, const FieldContext& context, Problems& problems) {
  auto listed = list_fields(spec, context.store, find_format(spec.format).filter, problems);
  std::map<std::string, std::vector<size_t>> by_format;
  for (size_t f = 0; f < listed.size(); f++) by_format[format_of(listed[f], spec)].push_back(f);
  FieldSources sources(listed.size());
  for (const auto& [format, numbers] : by_format) {
    std::vector<FieldFiles> files;
    for (const size_t f : numbers) files.push_back(std::move(listed[f]));
    FieldSources opened = find_format(format).open(context, std::move(files), problems);
    for (size_t i = 0; i < numbers.size(); i++) sources[numbers[i]] = std::move(opened.at(i));
  }
  return sources;
}

}  // namespace

Dataset::Dataset(const DatasetSpec& spec, const AccessOptions& access, Problems& problems)
    : store_(open_root(spec)),
      context_{*store_, access, spec.file_list},
      fields_(open_fields(spec, context_, problems)) {
  require_equal_counts(problems);
  if (size_ == 0 && problems.found().empty()) {
    throw DataError(field(0).files().array_name(0), ": it has no rows, so the dataset is empty");
  }
  Hash hash;
  for (const auto& source : fields_) {
    source->add_to_fingerprint(hash, spec.file_root || spec.file_list);
    source->choose_exemplar();
  }
  fingerprint_ = concat(std::hex, std::setw(16), std::setfill('0'), hash.value());
}

void Dataset::require_equal_counts(Problems& problems) {
  const FieldSource& first = field(0);
  size_ = first.size();
  for (const auto& source : fields_) {
    size_ = std::min(size_, source->size());
    const bool explained = !problems.found().empty() && (source->size() == 0 || first.size() == 0);
    if (source->size() == first.size() || explained) continue;
    problems.report(DataError(source->files().entry, " has ", source->size(), " samples, but ",
                              first.files().entry, " has ", first.size(),
                              "; every field needs the same number"));
  }
}

std::optional<int64_t> Dataset::index_of(std::string_view source_info) const {
  for (const auto& source : fields_) {
    if (const auto index = source->index_of(source_info)) return index;
  }
  return std::nullopt;
}

}  // namespace sampletrack
