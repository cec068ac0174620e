// Where a dataset's files lie. Everything above this layer reaches them through a Store alone.
// tests/storage/store_contract.h holds every implementation to what is promised here.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/names.h"
#include "base/source.h"

namespace sampletrack {

// The store itself has failed. That is no fault of a sample, so it is never masked. What is wrong
// with one file is a DataError, which holds the cause alone: the caller knows the name.
class StoreError : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit StoreError(std::string_view first, const Parts&... rest)
      : std::runtime_error(printable(concat(first, rest...))) {}
};

// The store does not take Caching::kDirect.
class DirectRefused : public StoreError {
 public:
  using StoreError::StoreError;
};

// Something has that name, such as a folder, but it cannot be read as a file.
class NotAFile : public DataError {
 public:
  NotAFile() : DataError("it is not a regular file") {}
};

class FileShrank : public DataError {
 public:
  FileShrank() : DataError("it shrank while it was being read") {}
};

// A file's contents at one moment. Writing, truncating or replacing the file changes it.
struct Version {
  int64_t size = 0;
  std::string tag;  // only its store knows what this means
  bool operator==(const Version&) const = default;
};

// Called after reading: it proves that the bytes belong to the header seen under `expected`.
void require_same(const std::optional<Version>& now, const Version& expected);

// An open file, which several threads may read at once. It must not outlive its store, nor pass to
// or from a thread that has called Store::prepare_thread().
class File : public Source {
 public:
  // As it was when it was opened.
  virtual const Version& version() const = 0;
  int64_t size() const final { return version().size; }

  // Whether all that has been read belongs to version().
  virtual bool is_unchanged() const = 0;
  void require_unchanged() const { require_unchanged(version()); }
  void require_unchanged(const Version& expected) const;

  // Starts fetching the range, without waiting and without reporting errors.
  virtual void prefetch(int64_t /*offset*/, int64_t /*count*/) const {}

  // For cuFile, if the bytes are in a local file. It suits cuFile if it was opened with kDirect.
  virtual std::optional<int> descriptor() const { return std::nullopt; }
};

// With kDirect, reads bypass the page cache. A store that has none ignores this.
enum class Caching : uint8_t { kCached, kDirect };

struct Range {
  int64_t offset = 0;
  int64_t count = 0;
  std::byte* out = nullptr;  // unused by prefetch()
};

// Ranges of one file, in any order.
struct Request {
  const char* name = nullptr;
  const Version* version = nullptr;  // that they must come from; null for any one version
  std::span<const Range> ranges;
};

// With kResident, the ranges are small, and their files are few and expected to stay in memory.
enum class Locality : uint8_t { kUnknown, kResident };

using NameFilter = std::function<bool(const std::string& name)>;

struct FolderEntry {
  // Telling what a link leads to takes a call for each, so that is left to whoever needs it.
  enum class Kind : uint8_t { kFile, kFolder, kLinkOrUnknown };

  std::string name;
  Kind kind = Kind::kFile;
};

struct ListOptions {
  bool warns = true;                 // of broken links, which only a first listing should
  int64_t most_entries = INT64_MAX;  // files and folders, after which the listing ends early
};

// Names are relative to its location, with "/" between folders, and may start with "./". Any thread
// may call any method. While the store is out of reach, all but prefetch() throw StoreError: to
// answer that a file is missing would get a sound sample masked.
class Store {
 public:
  virtual ~Store() = default;

  // What messages call it.
  virtual const std::string& location() const = 0;

  // The files at any depth, sorted by bytes, less those with a component that starts with a dot.
  virtual Names list(const NameFilter& wanted, const ListOptions& options) const = 0;

  // The files and folders directly in `folder`, which is "" or ends with a slash, in any order.
  // Hidden ones count. It is empty if there is no such folder, and throws DataError if there is one
  // that cannot be listed.
  virtual std::vector<FolderEntry> entries(const std::string& folder) const = 0;

  // Empty unless `name` is a file.
  virtual std::optional<Version> version(const char* name) const = 0;

  virtual std::unique_ptr<File> open(const char* name, Caching caching) const = 0;

  // The rest is optional.

  // Whether anything has that name, even if it cannot be read.
  virtual bool has(const std::string& name) const { return version(name.c_str()).has_value(); }

  // Fills every range, or throws. The fast path reads through this, a run of samples at a time, so
  // this is where a store merges ranges or overlaps requests.
  virtual void read(std::span<const Request> requests, Locality locality) const;

  // Starts fetching the ranges, which may reach past a file's end. It neither waits nor throws, and
  // what the requests point to is gone once it returns.
  virtual void prefetch(std::span<const Request> /*requests*/) const {}

  // Says that the file has changed, so that nothing of an earlier version need be kept.
  virtual void forget(const char* /*name*/) const {}

  // A running count of what this thread had fetched from afar, by reading or by prefetching, from
  // all stores of this class. While it grows, batches are prefetched, so a store that leaves it at
  // 0 is not asked to.
  virtual int64_t bytes_fetched_by_this_thread() const { return 0; }

  // Each reading thread calls this first. From then on it may be unable to use anything but this
  // store, standard error included.
  virtual void prepare_thread() const {}
};

}  // namespace sampletrack
