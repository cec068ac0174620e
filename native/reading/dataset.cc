#include "reading/dataset.h"

#include <algorithm>
#include <utility>

namespace sampletrack {
namespace {

bool same_kind(const View& a, const View& b) {
  return a.dtype == b.dtype && a.shape.size() == b.shape.size();
}

std::string kind_text(const View& view) {
  return concat(view.dtype.name(), " of shape ", shape_text(view.numpy_shape()));
}

}  // namespace

Dataset::Dataset(const DataOptions& data, const AccessOptions& access, Problems& problems)
    : catalog_(data, problems),
      access_(access),
      inflate_limit_(inflate_limit()),
      stacks_(catalog_, access.may_stream),
      exemplars_(catalog_.fields().size()),
      first_errors_(catalog_.fields().size()) {
  for (size_t field = 0; field < exemplars_.size(); field++) choose_exemplar(field);
}

// The first few files vote, so that one odd file at the start does not condemn all the others.
void Dataset::choose_exemplar(size_t f) {
  constexpr int64_t kVoters = 9;
  const Field& field = catalog_.fields()[f];
  const int64_t files = field.names.size();
  const int64_t pitch = std::max<int64_t>(1, files / kMaxProbes);
  std::vector<Exemplar> voters;
  for (int64_t i = 0; i < files && std::ssize(voters) < kVoters; i += i < kVoters ? 1 : pitch) {
    if (field.stacked) {
      if (field.starts[i + 1] == field.starts[i]) continue;
      voters.push_back({field.starts[i], field.stacks[i]->row(0), ""});
      continue;
    }
    try {
      const auto file = std::make_shared<File>(catalog_.root(), field.names[i], access_.direct);
      const StoredArray array = open_array(file, field.member);
      std::string header = array.archived ? "" : file->read_string(0, array.view.offset);
      file->require_unchanged(file->stamp());
      voters.push_back({i, array.view, std::move(header)});
    } catch (const DataError& error) {
      if (i == 0) first_errors_[f] = catalog_.blame(f, i, error.what()).what();
    }
  }
  const auto support = [&voters](const Exemplar& candidate) {
    return std::ranges::count_if(
        voters, [&](const Exemplar& voter) { return same_kind(voter.view, candidate.view); });
  };
  if (!voters.empty()) exemplars_[f] = *std::ranges::max_element(voters, {}, support);
}

const Exemplar& Dataset::exemplar(size_t field) const {
  const auto& exemplar = exemplars_[field];
  if (!exemplar) throw DataError(first_errors_[field]);
  return *exemplar;
}

Sample Dataset::locate_file(const Field& field, int64_t index) const {
  Sample sample;
  const auto file = std::make_shared<File>(catalog_.root(), field.names[index], access_.direct);
  sample.stamp = file->stamp();
  std::shared_ptr<const Source> source = file;
  if (file->size() <= access_.slurp_bytes) {
    source = sample.bytes = std::make_shared<MemorySource>(*file, file->size());
  }
  StoredArray array = open_array(source, field.member);
  if (array.deflated) {
    require_room_to_inflate(array);
    sample.bytes = std::make_shared<MemorySource>(*array.source, array.source->size());
  }
  if (sample.bytes) file->require_unchanged(sample.stamp);
  sample.view = std::move(array.view);
  return sample;
}

Sample Dataset::locate(size_t f, int64_t index, bool refresh) const {
  const Field& field = catalog_.fields()[f];
  const auto [file, row] = field.place(index);
  Sample sample;
  if (field.stacked) {
    OpenStack open = stacks_.get(f, file, refresh);
    auto near = stacks_.windowed(f, file, open, row);
    sample.view = near ? std::move(near->view) : open.layout->row(row);
    sample.stamp = open.layout->stamp();
    sample.bytes = std::move(near ? near->bytes : open.bytes);
    sample.stack = std::move(open.layout);
  } else {
    sample = locate_file(field, index);
  }
  sample.name = field.names[file];
  sample.box = Box::whole(sample.view.shape);
  require_usual_kind(f, sample.view);
  return sample;
}

void Dataset::require_usual_kind(size_t f, const View& view) const {
  const auto& usual = exemplars_[f];
  if (!usual || same_kind(view, usual->view)) return;
  const Field& field = catalog_.fields()[f];
  throw MemberError(
      field.member, "it is ", kind_text(view), ", but ", field.source_info(usual->index), " is ",
      kind_text(usual->view),
      "; the samples of a field need one dtype and one number of dimensions, so give ",
      "each kind of file its own entry in fields");
}

void Dataset::require_room_to_inflate(const StoredArray& array) const {
  if (!array.deflated || array.member.size <= inflate_limit_) return;
  throw MemberError(array.member.name, "it inflates to ", array.member.size,
                    " bytes, and the limit is ", inflate_limit_, " (SAMPLETRACK_INFLATE_LIMIT)");
}

}  // namespace sampletrack
