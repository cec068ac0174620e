#include "dataset/dataset.h"

#include <algorithm>
#include <unordered_map>

#include "base/paths.h"
#include "dataset/joined_field.h"
#include "dataset/spec_text.h"

namespace sampletrack {
namespace {

std::vector<DatasetSpec> specs_of_parts(const DatasetSpec& whole) {
  std::vector<DatasetSpec> specs;
  const std::string all = whole.catalog.value_or("");
  std::string_view tokens = all;
  for (const std::string& text : whole.parts) {
    DatasetSpec& spec = specs.emplace_back(spec_from_text(text));
    spec.catalog = take_word(tokens);
    if (whole.companion) spec.companion = whole.companion;
  }
  return specs;
}

// Whether each part has a file's name that another part has too. The largest is only looked up.
std::vector<bool> find_shared_names(const std::deque<Part>& parts) {
  const auto file_count = [](const Part& part) { return part.sources()[0]->file_count(); };
  const size_t largest = std::ranges::max_element(parts, {}, file_count) - parts.begin();
  std::vector<bool> shares(parts.size());
  std::unordered_map<std::string_view, size_t> owners;
  for (size_t turn = 1; turn <= parts.size(); turn++) {
    const size_t p = (largest + turn) % parts.size();
    const FieldFiles& files = parts[p].sources()[0]->files();
    for (int64_t i = 0; i < files.names.size(); i++) {
      const std::string_view name = without_dot_slash(files.label(i));
      const auto owner = p == largest ? owners.find(name) : owners.emplace(name, p).first;
      if (owner != owners.end() && owner->second != p) shares[p] = shares[owner->second] = true;
    }
  }
  return shares;
}

}  // namespace

Dataset::Dataset(const DatasetSpec& spec, const AccessOptions& access, Problems& problems) {
  if (spec.parts.empty()) parts_.emplace_back(spec, access, problems);
  for (const DatasetSpec& part : specs_of_parts(spec)) parts_.emplace_back(part, access, problems);
  if (parts_.size() > 1) join_parts();
  for (const Part& part : parts_) size_ += part.size();
  for (size_t f = 0; f < field_count(); f++) {
    Hash hash;
    for (const Part& part : parts_) hash.add(part.fingerprints()[f]);
    const uint64_t value = parts_.size() > 1 ? hash.value() : parts_[0].fingerprints()[f];
    fingerprints_.push_back(hex_text(value));
  }
  if (spec.fingerprint && *spec.fingerprint != fingerprint()) {
    throw DataError("the dataset has changed since it was opened: its fingerprint was ",
                    *spec.fingerprint, " and is now ", fingerprint(),
                    "; create the st.Dataset and its reader again");
  }
}

void Dataset::join_parts() {
  const Part& first = parts_[0];
  for (const Part& part : parts_) {
    if (part.field_count() == first.field_count()) continue;
    throw ArgumentError("datasets can be concatenated only if they have the same fields, but ",
                        "the one in ", first.catalog().store().location(), " has ",
                        first.field_count(), " and the one in ", part.catalog().store().location(),
                        " has ", part.field_count());
  }
  const std::vector<bool> shares_names = find_shared_names(parts_);
  for (size_t f = 0; f < first.sources().size(); f++) {
    std::vector<JoinedField::Piece> pieces;
    pieces.reserve(parts_.size());
    for (size_t p = 0; p < parts_.size(); p++) {
      pieces.push_back({parts_[p].sources()[f].get(), parts_[p].size(), shares_names[p]});
    }
    joined_.push_back(std::make_unique<JoinedField>(first.context(), std::move(pieces)));
    joined_.back()->choose_exemplar();
  }
}

std::vector<int64_t> Dataset::part_sizes() const {
  std::vector<int64_t> sizes(parts_.size());
  std::ranges::transform(parts_, sizes.begin(), &Part::size);
  return sizes;
}

std::string Dataset::catalog_tokens() const {
  std::string tokens;
  for (const Part& part : parts_) tokens += (tokens.empty() ? "" : " ") + part.catalog().token();
  return tokens;
}

std::optional<int64_t> Dataset::index_of(std::string_view source_info) const {
  for (size_t f = 0; f < field_count(); f++) {
    if (const auto index = field(f).index_of(source_info)) return index;
  }
  return std::nullopt;
}

// A thread that is prepared for one store may be unable to use another.
void Dataset::prepare_thread() const {
  if (parts_.size() == 1) parts_[0].context().store.prepare_thread();
}

bool Dataset::is_remote() const {
  return std::ranges::any_of(parts_,
                             [](const Part& part) { return part.catalog().store().is_remote(); });
}

}  // namespace sampletrack
