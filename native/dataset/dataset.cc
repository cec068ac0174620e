#include "dataset/dataset.h"

#include <algorithm>
#include <iomanip>

#include "formats/label_field.h"

namespace sampletrack {

Dataset::Dataset(const DatasetSpec& spec, const AccessOptions& access, Problems& problems)
    : catalog_(Catalog::of(spec, problems)),
      context_{catalog_->store(), access, spec.file_list},
      fields_(catalog_->open(context_, problems)) {
  require_equal_counts(problems);
  if (size_ == 0 && problems.found().empty()) {
    throw DataError(field(0).files().array_name(0), ": it has no rows, so the dataset is empty");
  }
  Hash hash;
  for (const auto& source : fields_) {
    source->add_to_fingerprint(hash, spec.file_root || spec.file_list);
    fingerprints_.push_back(concat(std::hex, std::setw(16), std::setfill('0'), hash.value()));
    source->choose_exemplar();
  }
  if (spec.fingerprint && *spec.fingerprint != fingerprint()) {
    throw DataError("the dataset has changed since the pipeline was defined: its fingerprint was ",
                    *spec.fingerprint, " and is now ", fingerprint());
  }
}

std::vector<int64_t> Dataset::labels() const {
  const auto* source = dynamic_cast<const LabelField*>(fields_.back().get());
  std::vector<int64_t> labels(source != nullptr ? size_ : 0);
  for (int64_t i = 0; i < std::ssize(labels); i++) labels[i] = source->label(i);
  return labels;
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
