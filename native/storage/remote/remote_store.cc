#include "storage/remote/remote_store.h"

#include <filesystem>
#include <utility>

#include "base/fork.h"
#include "base/paths.h"
#include "base/text.h"
#include "storage/overlap.h"

namespace sampletrack {
namespace {

// Names from lists and from os.path.join mean what they would on a disk.
std::string as_key(const std::string& path) {
  if (path.find("./") == path.npos && path.find("//") == path.npos && !path.starts_with('/')) {
    return path;
  }
  return std::filesystem::path(std::string("/").append(path)).lexically_normal().relative_path();
}

bool is_hidden(std::string_view name) {
  return name.starts_with('.') || name.find("/.") != name.npos;
}

}  // namespace

RemoteStore::RemoteStore(const std::string& location, std::shared_ptr<const ObjectClient> client)
    : location_(location), remote_(std::move(client)) {
  const std::string whole = location + "/";
  bucket_ = bucket_of(whole);
  if (bucket_.ends_with("///")) throw ArgumentError(location, ": the bucket's name is missing");
  folder_ = as_key(whole.substr(bucket_.size()));
}

std::string RemoteStore::url_of(std::string_view name) const {
  return bucket_ + as_key(std::string(folder_).append(name));
}

void RemoteStore::list_folder(Query::Kind kind, const std::string& url, int64_t most,
                              const Visit& visit) const {
  const Pending pending = remote_.client->ask({kind, url, 0, most});
  const Answer& answer = answer_to(pending, url);
  if (answer.status == Answer::Status::kUnfit) return;
  for (std::string_view rest = answer.text(); !rest.empty(); allow_interrupt()) {
    const std::string name(take_until_zero(rest));
    const int64_t size = to_integer(take_until_zero(rest)).value_or(0);
    const Version version = object_version(size, take_until_zero(rest));
    // The client lists the mark that a console leaves for a folder as if it were an empty file.
    const bool is_sure = size > 0 || kind == Query::Kind::kListFolder;
    remote_.seen.set(url + name,
                     is_sure ? SeenObjects::Sighting{true, version} : SeenObjects::Sighting());
    if (visit) visit(name, size);
  }
  if (answer.status == Answer::Status::kDone)
    remote_.seen.complete(url, kind == Query::Kind::kListAll);
}

Names RemoteStore::list(const NameFilter& wanted, const ListOptions& options) const {
  Names names;
  Names empty;
  int64_t left = options.most_entries;
  const auto visit = [&](const std::string& below, int64_t size) {
    const std::string name = options.folder + below;
    if (!is_hidden(below) && left-- > 0 && wanted(name)) (size > 0 ? names : empty).add(name);
  };
  list_folder(Query::Kind::kListAll, url_of(options.folder), left, visit);
  for_each_overlapped(
      empty.size(), [&](int64_t i) { return ask_start(url_of(empty[i]), 1).has_value(); },
      [&](int64_t i, bool is_a_file) {
        if (is_a_file) names.add(empty[i]);
      });
  names.sort();
  return names;
}

std::vector<FolderEntry> RemoteStore::entries(const std::string& folder) const {
  using Kind = FolderEntry::Kind;
  std::vector<FolderEntry> found;
  list_folder(Query::Kind::kListFolder, url_of(folder), INT64_MAX,
              [&found](const std::string& name, int64_t) {
                const bool is_folder = name.ends_with('/');
                found.push_back({name.substr(0, name.size() - size_t{is_folder}),
                                 is_folder ? Kind::kFolder : Kind::kFile});
              });
  return found;
}

// Not a HEAD request, whose failures do not say why.
std::optional<Piece> RemoteStore::ask_start(const std::string& url, int64_t count) const {
  Piece start = remote_.fetch(url, {0, count});
  const Answer& answer = answer_to(start.pending, url);
  if (!remote_.note(url, answer)) return std::nullopt;
  start.range.count = answer.body_bytes;
  return start;
}

void RemoteStore::look_around(const std::string& url) const {
  const Turn turn(looking_);
  if (remote_.seen.find(url).known) return;
  try {
    if (const auto worth = remote_.seen.count_miss(url)) {
      list_folder(Query::Kind::kListAll, worth->first, worth->second, nullptr);
    }
  } catch (const StoreError&) {  // NOLINT(bugprone-empty-catch): the caller's own request decides.
  }
}

std::optional<Version> RemoteStore::version(const char* name) const {
  const std::string url = url_of(name);
  if (url.ends_with('/')) return std::nullopt;
  if (auto seen = remote_.seen.find(url); seen.known) return std::move(seen.version);
  look_around(url);
  if (auto seen = remote_.seen.find(url); seen.known) return std::move(seen.version);
  const auto start = ask_start(url, 1);
  return start ? std::optional(start->version()) : std::nullopt;
}

std::unique_ptr<File> RemoteStore::open(const char* name, Caching /*caching*/) const {
  // With this much, the request that tells a sample's version is usually its only one.
  constexpr int64_t kStartBytes = 1 << 20;
  const std::string url = url_of(name);
  if (url.ends_with('/')) throw NotAFile();
  if (auto version = remote_.seen.find(url).version) {
    return std::make_unique<RemoteFile>(remote_, url, std::move(*version), std::nullopt);
  }
  auto start = ask_start(url, kStartBytes);
  if (!start) throw no_such_object(url);
  Version version = start->version();
  return std::make_unique<RemoteFile>(remote_, url, std::move(version), std::move(start));
}

void RemoteStore::read(std::span<const Request> requests, Locality /*locality*/) const {
  std::vector<std::unique_ptr<File>> files;
  for (const Request& request : requests) {
    if (request.version != nullptr) {
      files.push_back(std::make_unique<RemoteFile>(remote_, url_of(request.name), *request.version,
                                                   std::nullopt));
    } else {
      files.push_back(open(request.name, Caching::kCached));
    }
    files.back()->prefetch(request.ranges);
  }
  for (size_t i = 0; i < requests.size(); i++) files[i]->serve(requests[i]);
}

void RemoteStore::refresh() const {
  const auto listings = remote_.seen.clear();
  const auto list_again = [&](int64_t i) {
    const auto kind = listings[i].deep ? Query::Kind::kListAll : Query::Kind::kListFolder;
    list_folder(kind, listings[i].folder, INT64_MAX, nullptr);
    return true;
  };
  for_each_overlapped(std::ssize(listings), list_again, [](int64_t, bool) {});
}

}  // namespace sampletrack
