#include "storage/local/local_store.h"

#include <sys/resource.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/blocks.h"
#include "storage/local/private_files.h"
#include "storage/local/walk.h"

namespace sampletrack {
namespace {

constexpr size_t kMostParts = 16;

// The first ranges that adjoin in the file, and so take one system call.
std::span<const Range> adjoining(std::span<const Range> ranges) {
  size_t count = 1;
  while (count < std::min(ranges.size(), kMostParts) &&
         ranges[count].offset == ranges[count - 1].offset + ranges[count - 1].count) {
    count++;
  }
  return ranges.first(count);
}

bool read_at_once(const Descriptor& fd, std::span<const Range> ranges) {
  std::array<iovec, kMostParts> parts;
  int64_t total = 0;
  for (size_t i = 0; i < ranges.size(); i++) {
    parts[i] = {ranges[i].out, static_cast<size_t>(ranges[i].count)};
    total += ranges[i].count;
  }
  const auto count = static_cast<int>(ranges.size());
  return ::preadv(fd.get(), parts.data(), count, ranges[0].offset) == total;
}

// Within one page, a single read cannot straddle a truncation and a rewrite.
bool cannot_tear(std::span<const Range> ranges) {
  return !ranges.empty() && adjoining(ranges).size() == ranges.size() &&
         ranges.back().offset + ranges.back().count <= kBlock;
}

void read_request(const Descriptor& fd, const Request& request) {
  std::span<const Range> rest = request.ranges;
  if (request.version == nullptr && cannot_tear(rest) && read_at_once(fd, rest)) return;
  const auto expected = request.version != nullptr ? *request.version : fd.version();
  if (!expected) throw NotAFile();
  while (!rest.empty()) {
    const std::span<const Range> run = adjoining(rest);
    rest = rest.subspan(run.size());
    if (run.size() > 1 && read_at_once(fd, run)) continue;
    for (const Range& range : run) fd.read(range.offset, Bytes(range.out, range.count));
  }
  require_same(fd.version(), *expected);
}

}  // namespace

Names LocalStore::list(const NameFilter& wanted, const ListOptions& options) const {
  return walk(root_, path_, wanted, options);
}

std::vector<FolderEntry> LocalStore::entries(const std::string& folder) const {
  using Kind = FolderEntry::Kind;
  std::vector<FolderEntry> found;
  const Directory directory = root_.open_directory(folder);
  if (!directory && (errno == ENOENT || errno == ENOTDIR)) return found;
  while (directory) {
    errno = 0;
    const dirent* entry = ::readdir(directory.get());
    if (entry == nullptr && errno == 0) return found;
    if (entry == nullptr) break;
    const std::string name = entry->d_name;
    const unsigned char type = entry->d_type;
    if (type == DT_REG) found.push_back({name, Kind::kFile});
    if (type == DT_DIR && name != "." && name != "..") found.push_back({name, Kind::kFolder});
    if ((type == DT_LNK || type == DT_UNKNOWN) && name != "." && name != "..") {
      found.push_back({name, Kind::kLinkOrUnknown});
    }
  }
  throw DataError(path_, "/", folder, ": cannot list the folder: ", errno_text(errno));
}

std::unique_ptr<File> LocalStore::open(const char* name, Caching caching) const {
  return std::make_unique<LocalFile>(root_, name, caching);
}

void LocalStore::read(std::span<const Request> requests, Locality locality) const {
  if (locality != Locality::kResident || !MappedFile::is_guarded()) return read_opened(requests);
  for (const Request& request : requests) {
    if (!read_mapped(request)) read_opened({&request, 1});
  }
}

// Opening a few files and then reading them is quicker than alternating.
void LocalStore::read_opened(std::span<const Request> requests) const {
  constexpr size_t kGroup = 8;
  const size_t most = has_private_descriptors() ? kGroup : 1;
  while (!requests.empty()) {
    const auto group = requests.first(std::min(most, requests.size()));
    requests = requests.subspan(group.size());
    std::array<Descriptor, kGroup> opened;
    for (const Request& request : group) __builtin_prefetch(request.name);
    for (size_t i = 0; i < group.size(); i++) opened[i] = root_.open(group[i].name);
    for (size_t i = 0; i < group.size(); i++) read_request(opened[i], group[i]);
  }
}

bool LocalStore::read_mapped(const Request& request) const {
  const auto file = request.version != nullptr ? mapping(request.name, *request.version) : nullptr;
  if (!file) return false;
  const auto ranges = request.ranges;
  try {
    for (size_t i = 0; i < ranges.size(); i++) {
      if (i + 2 < ranges.size()) file->hint(ranges[i + 2].offset, ranges[i + 2].count);
      file->read(ranges[i].offset, Bytes(ranges[i].out, ranges[i].count));
    }
    require_same(version(request.name), *request.version);
  } catch (const DataError&) {
    forget(request.name);
    throw;
  }
  return true;
}

std::shared_ptr<const MappedFile> LocalStore::mapping(const char* name,
                                                      const Version& version) const {
  const std::scoped_lock lock(mutex_);
  const auto found = mappings_.find(std::string_view(name));
  if (found != mappings_.end() && found->second.version == version) return found->second.file;
  std::shared_ptr<const MappedFile> file;
  try {
    const LocalFile opened(root_, name);
    if (opened.version() == version) file = std::make_shared<MappedFile>(opened);
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): a plain read meets it again.
  }
  mappings_.insert_or_assign(name, Mapping{version, file});
  return file;
}

// A mapping would keep a deleted file's room on the disk taken.
void LocalStore::forget(const char* name) const {
  const std::scoped_lock lock(mutex_);
  mappings_.erase(name);
}

void LocalStore::prefetch(std::span<const Request> requests) const {
  for (const Request& request : requests) {
    const Descriptor fd = root_.try_open(request.name);
    for (const Range& range : request.ranges) fd.prefetch(range.offset, range.count);
  }
}

int64_t LocalStore::bytes_fetched_by_this_thread() const {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock * 512;
}

void LocalStore::prepare_thread() const { make_descriptors_private(root_.fd()); }

}  // namespace sampletrack
