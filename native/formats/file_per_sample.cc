#include "formats/file_per_sample.h"

#include <algorithm>
#include <vector>

#include "base/blocks.h"

namespace sampletrack {

std::shared_ptr<const Source> FilePerSample::open(int64_t file, Sample& sample) const {
  sample.name = files.names[file];
  std::shared_ptr<const File> opened =
      open_held(context.store, sample.name, context.access.caching);
  sample.version = opened->version();
  if (opened->size() > context.access.slurp_bytes) return opened;
  sample.bytes = std::make_shared<MemorySource>(*opened, opened->size());
  opened->require_unchanged();
  return sample.bytes;
}

void FilePerSample::keep(std::shared_ptr<const Source> bytes, Sample& sample) const {
  // A file that was read whole has been checked.
  if (!sample.bytes) require_same(context.store.version(sample.name), sample.version);
  sample.bytes = std::move(bytes);
}

bool FilePerSample::plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const {
  // A file's size is not known before it is opened. An archive may hold much besides this member.
  const int64_t least = files.member.empty() ? 64 << 20 : 0;
  const Range start{0, kBlock + (with_data ? std::max(least, 2 * files.usual().view.bytes()) : 0)};
  for (const int64_t index : indices) held.expect(context.store, files.names[index], start);
  return with_data;
}

bool FilePerSample::read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                                 bool warm) const {
  const bool is_tiny = files.usual().view.bytes() <= TinySamples::kMostBytes;
  return is_tiny && warm && remembers_ ? read_tiny(indices, out) : read_usual(indices, out);
}

bool FilePerSample::read_tiny(std::span<const int64_t> indices,
                              std::span<std::byte* const> out) const {
  tiny_.make_room(starts.size(), files.usual().view.bytes());
  for (const int64_t index : indices) {
    tiny_.expect(index);
    __builtin_prefetch(files.names[index]);
  }
  std::vector<int64_t> unknown;
  std::vector<std::byte*> places;
  std::vector<Version> versions;
  for (size_t i = 0; i < indices.size(); i++) {
    auto version = context.store.version(files.names[indices[i]]);
    if (!version) return false;
    if (tiny_.recall(indices[i], *version, out[i])) continue;
    unknown.push_back(indices[i]);
    places.push_back(out[i]);
    versions.push_back(std::move(*version));
  }
  if (versions.size() == indices.size() && std::ranges::none_of(versions, &Version::is_at_rest)) {
    remembers_ = false;
  }
  if (!read_usual(unknown, places, versions)) return false;
  for (size_t i = 0; i < unknown.size(); i++) tiny_.keep(unknown[i], versions[i], places[i]);
  return true;
}

bool FilePerSample::read_usual(std::span<const int64_t> indices, std::span<std::byte* const> out,
                               std::span<const Version> versions) const {
  const std::string& usual = files.usual().header;
  const int64_t header_bytes = std::ssize(usual);
  const int64_t data_offset = files.usual().view.offset;
  const int64_t data_bytes = files.usual().view.bytes();
  const auto headers = std::make_unique_for_overwrite<std::byte[]>(indices.size() * usual.size());
  std::vector<Range> ranges(2 * indices.size());
  std::vector<Request> requests(indices.size());
  for (int64_t i = 0; i < std::ssize(indices); i++) {
    ranges[2 * i] = {0, header_bytes, &headers[i * header_bytes]};
    ranges[2 * i + 1] = {data_offset, data_bytes, out[i]};
    requests[i] = {
        files.names[indices[i]], versions.empty() ? nullptr : &versions[i], {&ranges[2 * i], 2}};
  }
  read_held(context.store, requests, Locality::kUnknown);
  return std::ranges::all_of(requests, [&usual](const Request& request) {
    return std::memcmp(request.ranges[0].out, usual.data(), usual.size()) == 0;
  });
}

bool FilePerSample::measure(std::span<const int64_t> indices, std::span<Measured> samples) const {
  seen_.make_room(starts.size());
  for (const int64_t index : indices) {
    seen_.expect(index);
    __builtin_prefetch(files.names[index]);
  }
  for (size_t i = 0; i < indices.size(); i++) {
    auto version = seen_.take(indices[i]);
    if (!version) version = version_held(context.store, files.names[indices[i]]);
    if (!version || version->size <= std::ssize(files.usual().header)) return false;
    samples[i].bytes = version->size - std::ssize(files.usual().header);
    samples[i].version = std::move(*version);
  }
  return true;
}

bool FilePerSample::read_whole(std::span<const int64_t> indices, std::span<const Measured> samples,
                               const Fits& fits) const {
  const int64_t header_bytes = std::ssize(files.usual().header);
  std::string headers(indices.size() * header_bytes, '\0');
  std::vector<Range> ranges(2 * indices.size());
  std::vector<Request> requests(indices.size());
  for (int64_t i = 0; i < std::ssize(indices); i++) {
    ranges[2 * i] = {0, header_bytes, reinterpret_cast<std::byte*>(&headers[i * header_bytes])};
    ranges[2 * i + 1] = {header_bytes, samples[i].bytes, samples[i].out};
    // A header says how much follows it, so then any one version of a small file will do.
    const bool vouches = header_bytes > 0 && samples[i].version.size <= kBlock;
    requests[i] = {files.names[indices[i]], vouches ? nullptr : &samples[i].version,
                   std::span(&ranges[2 * i], 2).last(header_bytes > 0 ? 2 : 1)};
  }
  read_held(context.store, requests, Locality::kUnknown);
  for (int64_t i = 0; i < std::ssize(indices); i++) {
    if (!fits(std::string_view(headers).substr(i * header_bytes, header_bytes), samples[i]))
      return false;
    seen_.keep(indices[i], samples[i].version);
  }
  return true;
}

}  // namespace sampletrack
