#include "storage/local/local_store.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/blocks.h"
#include "base/fork.h"
#include "storage/local/private_files.h"
#include "storage/local/walk.h"

namespace sampletrack {
namespace {

// Within one page, a single read cannot straddle a truncation and a rewrite.
bool cannot_tear(std::span<const Range> ranges) {
  return !ranges.empty() && ranges.back().end() <= kBlock;
}

void read_request(const Descriptor& fd, const Request& request) {
  const std::span<const Range> ranges = request.ranges;
  if (request.version == nullptr && cannot_tear(ranges) && fd.read_at_once(ranges)) return;
  const auto expected = request.version != nullptr ? *request.version : fd.version();
  if (!expected) throw NotAFile();
  fd.read_ranges(ranges);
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

// A hint walks every page of its range, which is dear when they are all there already.
std::shared_ptr<void> LocalStore::hold(const char* name, std::span<const Range> ranges) const {
  constexpr int64_t kProbes = 4;
  constexpr int64_t kShortestProbed = 1 << 20;
  if (ranges.size() == 1 && ranges[0].count >= kShortestProbed) {
    const Descriptor fd = root_.open(name);
    const int64_t step = ranges[0].count / kProbes;
    int64_t found = 0;
    while (found < kProbes &&
           fd.is_cached(ranges[0].offset + step / 2 + found * step).value_or(false))
      found++;
    if (found == kProbes) return nullptr;
  }
  return Store::hold(name, ranges);
}

// Opening a few files and then reading them is quicker than alternating.
void LocalStore::read_opened(std::span<const Request> requests) const {
  constexpr size_t kGroup = 16;
  const size_t most = has_private_descriptors() ? kGroup : 1;
  while (!requests.empty()) {
    const auto group = requests.first(std::min(most, requests.size()));
    requests = requests.subspan(group.size());
    std::array<Descriptor, kGroup> opened;
    for (const Request& request : group) __builtin_prefetch(request.name);
    for (size_t i = 0; i < group.size(); i++) opened[i] = root_.open(group[i].name);
    for (size_t i = 0; i < group.size(); i++) read_request(opened[i], group[i]);
    close_together(std::span(opened).first(group.size()));
  }
}

bool LocalStore::read_mapped(const Request& request) const {
  const auto file = request.version != nullptr ? mapping(request.name, *request.version) : nullptr;
  if (!file) return false;
  try {
    file->read_ranges(request.ranges, request.purpose);
    require_same(version(request.name), *request.version);
  } catch (const DataError&) {
    forget(request.name);
    throw;
  }
  return true;
}

std::shared_ptr<const MappedFile> LocalStore::mapping(const char* name,
                                                      const Version& version) const {
  std::unique_lock lock(fork_safe_mutex(this));
  const auto found = mappings_.find(std::string_view(name));
  if (found != mappings_.end() && found->second.version == version) return found->second.file;
  lock.unlock();
  std::shared_ptr<const MappedFile> file;
  try {
    const LocalFile opened(root_, name);
    if (opened.version() == version) file = std::make_shared<MappedFile>(opened);
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): a plain read meets it again.
  }
  lock.lock();
  mappings_.insert_or_assign(name, Mapping{version, file});
  return file;
}

// A mapping would keep a deleted file's room on the disk taken.
void LocalStore::forget(const char* name) const {
  const std::scoped_lock lock(fork_safe_mutex(this));
  mappings_.erase(name);
}

std::string LocalStore::address() const { return root_.real_path("."); }

void LocalStore::prepare_thread() const { make_descriptors_private(root_.fd()); }

}  // namespace sampletrack
