#include "formats/field_source.h"

#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/paths.h"
#include "formats/member_error.h"
#include "storage/overlap.h"

namespace sampletrack {
namespace {

// The folder that all names share, where it only says where the dataset lies.
size_t location_length(const FieldFiles& files, bool rooted) {
  if (files.names.empty() || (rooted && !is_absolute(files.label(0)))) return 0;
  return files.shared_folder().size();
}

}  // namespace

bool same_kind(const View& a, const View& b) {
  return a.dtype == b.dtype && a.shape.size() == b.shape.size();
}

std::string kind_text(const View& view) {
  return concat(view.dtype.name(), " of shape ", shape_text(view.numpy_shape()));
}

std::string FieldFiles::array_name(int64_t file) const {
  return concat(label(file), member.empty() ? "" : ":", member);
}

std::string_view FieldFiles::shared_folder() const {
  std::string_view shared = names.empty() ? "" : without_dot_slash(label(0));
  for (int64_t i = 1; i < names.size() && !shared.empty(); i++) {
    const std::string_view name = without_dot_slash(label(i));
    shared = {shared.begin(), std::ranges::mismatch(shared, name).in1};
  }
  return shared.substr(0, base_of(shared));
}

FieldSource::FieldSource(const FieldContext& context, const FieldFiles& files)
    : context_(context), files_(files) {}

std::string FieldSource::source_info(int64_t index) const {
  std::string name;
  write_source_info(index, name);
  return name;
}

std::optional<int64_t> FieldSource::file_named(std::string_view name) const {
  std::call_once(indexed_, [this] {
    for (int64_t i = 0; i < files_.names.size(); i++) {
      files_by_name_.emplace(without_dot_slash(files_.label(i)), i);
    }
    for (int64_t i = 0; i < files_.given.size(); i++) {
      files_by_name_.emplace(without_dot_slash(files_.names[i]), i);
    }
  });
  const auto found = files_by_name_.find(without_dot_slash(name));
  return found == files_by_name_.end() ? std::nullopt : std::optional(found->second);
}

void FieldSource::add_to_fingerprint(Hash& hash, bool rooted) const {
  hash.add(files_.member);
  hash.add(files_.names.size());
  const size_t skip = location_length(files_, rooted);
  for (int64_t i = 0; i < files_.names.size(); i++) {
    hash.add(without_dot_slash(files_.label(i)).substr(skip));
  }
}

// Their pages stay cached from epoch to epoch. A larger sample that did not would fault too often.
Locality FieldSource::locality(bool warm, int64_t stored_bytes) const {
  constexpr int64_t kLargestSample = 256 << 10;
  constexpr int64_t kMostFiles = 1024;
  static const int64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  const bool stays = exemplar().view.bytes() <= kLargestSample && file_count() <= kMostFiles &&
                     stored_bytes <= memory / 4;
  return warm && access().may_map && stays ? Locality::kResident : Locality::kUnknown;
}

void FieldSource::close_file_of(int64_t index) const {
  if (const int64_t file = file_of(index); file != kNoFile) close_held(store(), files_.names[file]);
}

Sample FieldSource::locate(int64_t index, bool refresh) const {
  if (refresh) close_file_of(index);
  Sample sample = find(index, refresh);
  if (sample.store == nullptr) sample.store = &store();
  sample.box = Box::whole(sample.view.shape);
  require_usual_kind(sample.view);
  return sample;
}

// The first few files vote, so that one odd file at the start does not condemn all the others.
void FieldSource::choose_exemplar() {
  const int64_t count = files_.names.size();
  const int64_t pitch = std::max<int64_t>(1, count / kMaxProbes);
  std::vector<Exemplar> voters;
  using Vote = std::pair<std::optional<Exemplar>, std::string>;  // or why there is none
  const auto ask = [this](int64_t file) -> Vote {
    try {
      return {probe(file), ""};
    } catch (const DataError& error) {
      return {std::nullopt, error.what()};
    }
  };
  const auto count_in = [&](int64_t file, Vote vote) {
    if (vote.first) voters.push_back(std::move(*vote.first));
    if (file == 0 && !vote.second.empty()) first_error_ = blame(0, vote.second).what();
  };
  for_each_overlapped(std::min(count, kVoters), ask, count_in);
  for (int64_t i = kVoters; i < count && std::ssize(voters) < kVoters; i += pitch) {
    count_in(i, ask(i));
  }
  const auto support = [&voters](const Exemplar& candidate) {
    return std::ranges::count_if(
        voters, [&](const Exemplar& voter) { return same_kind(voter.view, candidate.view); });
  };
  if (!voters.empty()) exemplar_ = *std::ranges::max_element(voters, {}, support);
}

const Exemplar& FieldSource::exemplar() const {
  if (!exemplar_) throw DataError(first_error_);
  return *exemplar_;
}

void FieldSource::require_usual_kind(const View& view) const {
  if (!exemplar_ || same_kind(view, exemplar_->view)) return;
  throw MemberError(
      files_.member, "it is ", kind_text(view), ", but ", source_info(exemplar_->index), " is ",
      kind_text(exemplar_->view),
      "; the samples of a field need one dtype and one number of dimensions, so give ",
      "each kind of file its own entry in fields");
}

DataError FieldSource::blame(int64_t index, std::string_view cause) const {
  return DataError(source_info(index), " (sample ", index,
                   context_.file_list ? " of " + *context_.file_list : "", "): ", cause);
}

}  // namespace sampletrack
