#include "formats/file_per_sample.h"

#include <algorithm>
#include <vector>

#include "base/blocks.h"
#include "formats/member_error.h"
#include "formats/other_kind.h"
#include "formats/plain_survey.h"

namespace sampletrack {

FilePerSample::FilePerSample(const FieldContext& context, const FieldFiles& files)
    : FieldSource(context, files) {
  if (!files.stacked) return;
  throw ArgumentError(files.paired ? "rows=True" : files.entry, " asks for a file's rows, but ",
                      "each file of this format is one sample, so it has no rows");
}

void FilePerSample::write_source_info(int64_t index, std::string& out) const {
  out = files().label(index);
}

void FilePerSample::expect_source_infos(std::span<const int64_t> indices) const {
  for (const int64_t index : indices) __builtin_prefetch(files().label(index));
}

std::optional<int64_t> FilePerSample::index_of(std::string_view source_info) const {
  return file_named(source_info);
}

std::string FilePerSample::qualify(std::string_view cause) const {
  return about_member(files().member, cause);
}

std::shared_ptr<const Source> FilePerSample::open(int64_t file, Sample& sample) const {
  sample.name = files().names[file];
  std::shared_ptr<const File> opened = open_file(store(), sample.name, access().caching);
  sample.version = opened->version();
  if (opened->size() > access().slurp_bytes) return opened;
  sample.bytes = std::make_shared<MemorySource>(*opened, opened->size());
  opened->require_unchanged();
  return sample.bytes;
}

void FilePerSample::keep(std::shared_ptr<const Source> bytes, Sample& sample) const {
  // A file that was read whole has been checked.
  if (!sample.bytes) require_same(store().version(sample.name), sample.version);
  sample.bytes = std::move(bytes);
}

std::optional<Exemplar> FilePerSample::probe(int64_t file) const {
  return Exemplar{file, find(file, false).view, ""};
}

std::unique_ptr<FileSurvey> FilePerSample::survey(int64_t file) const {
  auto survey = std::make_unique<PlainSurvey>(
      [this, file](std::string_view cause) { return blame(file, cause); });
  survey->open(store(), files().names[file], [&](const File& opened) {
    survey->add(locate(file, true).view);
    inspect(file, opened, *survey);
  });
  return survey;
}

bool FilePerSample::plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const {
  // A file's size is not known before it is opened. An archive may hold much besides this member.
  const int64_t least = files().member.empty() ? 64 << 20 : 0;
  const Range start{0, kBlock + (with_data ? std::max(least, 2 * exemplar().view.bytes()) : 0)};
  for (const int64_t index : indices) held.expect(store(), files().names[index], start);
  return with_data;
}

bool FilePerSample::read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                                 bool /*warm*/) const {
  const std::string& usual = exemplar().header;
  const int64_t header_bytes = std::ssize(usual);
  const int64_t data_offset = exemplar().view.offset;
  const int64_t data_bytes = exemplar().view.bytes();
  const auto headers = std::make_unique_for_overwrite<std::byte[]>(indices.size() * usual.size());
  std::vector<Range> ranges(2 * indices.size());
  std::vector<Request> requests(indices.size());
  for (int64_t i = 0; i < std::ssize(indices); i++) {
    ranges[2 * i] = {0, header_bytes, &headers[i * header_bytes]};
    ranges[2 * i + 1] = {data_offset, data_bytes, out[i]};
    requests[i] = {files().names[indices[i]], nullptr, {&ranges[2 * i], 2}};
  }
  read_held(store(), requests, Locality::kUnknown);
  return std::ranges::all_of(requests, [&usual](const Request& request) {
    return std::memcmp(request.ranges[0].out, usual.data(), usual.size()) == 0;
  });
}

bool FilePerSample::measure(std::span<const int64_t> indices, std::span<Measured> samples) const {
  seen_.make_room(size());
  for (const int64_t index : indices) {
    seen_.expect(index);
    __builtin_prefetch(files().names[index]);
  }
  for (size_t i = 0; i < indices.size(); i++) {
    auto version = seen_.take(indices[i]);
    if (!version) version = version_held(store(), files().names[indices[i]]);
    if (!version || version->size <= std::ssize(exemplar().header)) return false;
    samples[i].bytes = version->size - std::ssize(exemplar().header);
    samples[i].version = std::move(*version);
  }
  return true;
}

bool FilePerSample::read_whole(std::span<const int64_t> indices, std::span<const Measured> samples,
                               const Fits& fits) const {
  const int64_t header_bytes = std::ssize(exemplar().header);
  std::string headers(indices.size() * header_bytes, '\0');
  std::vector<Range> ranges(2 * indices.size());
  std::vector<Request> requests(indices.size());
  for (int64_t i = 0; i < std::ssize(indices); i++) {
    ranges[2 * i] = {0, header_bytes, reinterpret_cast<std::byte*>(&headers[i * header_bytes])};
    ranges[2 * i + 1] = {header_bytes, samples[i].bytes, samples[i].out};
    // A header says how much follows it, so then any one version of a small file will do.
    const bool vouches = header_bytes > 0 && samples[i].version.size <= kBlock;
    requests[i] = {files().names[indices[i]], vouches ? nullptr : &samples[i].version,
                   std::span(&ranges[2 * i], 2).last(header_bytes > 0 ? 2 : 1)};
  }
  read_held(store(), requests, Locality::kUnknown);
  for (int64_t i = 0; i < std::ssize(indices); i++) {
    if (!fits(std::string_view(headers).substr(i * header_bytes, header_bytes), samples[i]))
      return false;
    seen_.keep(indices[i], samples[i].version);
  }
  return true;
}

}  // namespace sampletrack
