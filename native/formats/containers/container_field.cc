#include "formats/containers/container_field.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/interrupt.h"
#include "base/text.h"

namespace sampletrack {

ContainerField::ContainerField(const FieldContext& context, const FieldFiles& files,
                               std::shared_ptr<const Containers> containers, bool leads,
                               std::string_view separator)
    : FieldSource(context, files, Starts(containers->starts())),
      containers_(std::move(containers)),
      leads_(leads),
      separator_(separator) {}

void ContainerField::write_name(int64_t index, std::string& out) const {
  out = files.label(starts.group_of(index));
  out.append(separator_).append(std::to_string(extent(index).offset));
}

std::optional<int64_t> ContainerField::sample_at(int64_t file, int64_t offset) const {
  const auto offset_of = [this](int64_t index) { return extent(index).offset; };
  const auto samples_of = [this](int64_t one) {
    return std::span(by_offset_).subspan(containers_->start(one), starts.count(one));
  };
  std::call_once(sorted_, [&] {
    by_offset_.resize(starts.size());
    std::iota(by_offset_.begin(), by_offset_.end(), 0);
    for (int64_t one = 0; one < files.names.size(); one++) {
      std::ranges::stable_sort(samples_of(one), {}, offset_of);
    }
  });
  const auto samples = samples_of(file);
  const auto found = std::ranges::lower_bound(samples, offset, {}, offset_of);
  return found == samples.end() ? std::nullopt : std::optional(*found);
}

// The file's name may hold the separator too.
std::optional<int64_t> ContainerField::index_of(std::string_view name) const {
  for (size_t at = 0; (at = name.find(separator_, at + 1)) != std::string_view::npos;) {
    const std::string_view rest = name.substr(at + separator_.size());
    const auto offset = to_integer(rest.substr(0, rest.find(separator_)));
    const auto file = offset ? by_name_.find(files, name.substr(0, at)) : std::nullopt;
    const auto index = offset && file ? sample_at(*file, *offset) : std::nullopt;
    if (index && name_of(*this, *index).ends_with(name.substr(at))) return index;
  }
  return std::nullopt;
}

void ContainerField::add_to_fingerprint(Hash& hash) const {
  if (!leads_) return;
  FieldSource::add_to_fingerprint(hash);
  for (int64_t file = 0; file < files.names.size(); file++) hash.add(starts.count(file));
  for (int64_t index = 0; index < starts.size(); index++) add_sample_to_fingerprint(index, hash);
}

bool ContainerField::plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const {
  if (!with_data) return false;
  for (const int64_t index : indices) {
    const Range own = extent(index);
    held.expect(context.store, files.names[starts.group_of(index)],
                {own.offset - header_bytes(), own.count + header_bytes()});
  }
  return true;
}

int64_t ContainerField::stored_bytes(int64_t first, int64_t last) const {
  int64_t bytes = 0;
  Range before;
  for (int64_t index = first; index < last; index++) {
    const Range own = extent(index);
    bytes += own.count + header_bytes();
    // What lies between them is fetched too, if it is little.
    if (leads_ && index > first)
      bytes += std::clamp<int64_t>(own.offset - before.end(), 0, kSmallGap);
    before = own;
  }
  return bytes;
}

Sample ContainerField::in_its_file(int64_t index, bool refresh) const {
  const int64_t file = starts.group_of(index);
  Sample sample;
  sample.name = files.names[file];
  sample.version = containers_->version(context.store, file, refresh);
  return sample;
}

bool ContainerField::measure(std::span<const int64_t> indices, std::span<Measured> samples) const {
  for (size_t i = 0; i < indices.size(); i++) {
    samples[i].bytes = extent(indices[i]).count;
    samples[i].version = containers_->version(context.store, starts.group_of(indices[i]), false);
  }
  return true;
}

void ContainerField::read_extents(std::span<const int64_t> indices,
                                  std::span<const Measured> samples, bool warm,
                                  Purpose purpose) const {
  std::vector<size_t> slots(indices.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::sort(slots, {}, [indices](size_t slot) { return indices[slot]; });
  std::vector<Range> ranges(slots.size());
  std::vector<Request> requests;
  for (size_t i = 0; i < slots.size(); i++) {
    const Measured& sample = samples[slots[i]];
    ranges[i] = {extent(indices[slots[i]]).offset, sample.bytes, sample.out};
    const char* name = files.names[starts.group_of(indices[slots[i]])];
    if (requests.empty() || requests.back().name != name) {
      requests.push_back({name, &sample.version, {&ranges[i], 0}, purpose});
    }
    requests.back().ranges = {requests.back().ranges.data(), &ranges[i] + 1};
  }
  read_held(context.store, requests, locality(*this, warm, containers_->stored_bytes()));
}

// One bad record must not condemn the only file.
std::optional<Exemplar> ContainerField::probe(int64_t file) const {
  const int64_t first = containers_->start(file);
  for (int64_t i = 0; i < std::min(starts.count(file), kMaxProbes); i++) {
    try {
      return Exemplar{first + i, find(first + i, true).view, ""};
    } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): the first is raised below.
    }
  }
  if (starts.count(file) == 0) return std::nullopt;
  return Exemplar{first, find(first, true).view, ""};
}

std::unique_ptr<FileSurvey> ContainerField::survey(int64_t file) const {
  if (containers_->is_left_out(file)) return nullptr;
  const char* name = files.label(file);
  auto survey = std::make_unique<FileSurvey>(
      [name](std::string_view cause) { return DataError(name, ": ", cause); });
  if (leads_) {
    survey->open(context.store, files.names[file], [&](const File& opened) {
      for (const std::string& warning : containers_->verify(file, opened)) {
        survey->warnings.push_back(printable(concat(name, ": ", warning)));
      }
    });
  }
  for (int64_t index = containers_->start(file); index < containers_->start(file + 1); index++) {
    allow_interrupt();
    try {
      survey->add(locate(*this, index, index == containers_->start(file)).view);
    } catch (const DataError& error) {
      if (!has_records_checked()) throw blame(*this, index, error.what());
      survey->faults.emplace_back(blame(*this, index, error.what()).what());
    }
  }
  return survey;
}

}  // namespace sampletrack
