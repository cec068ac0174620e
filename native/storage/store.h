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

// The credentials do not allow the request.
class AccessDenied : public StoreError {
 public:
  using StoreError::StoreError;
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
  // A local file's tag also changes with its status: a link, a mode, an owner. This does not, but
  // it misses a rewrite that puts the old time back. It is 0 in a store that needs none.
  uint64_t last_write = 0;
  // Its status had only just changed. While that goes on, no read could find the same tag twice.
  bool is_unsettled = false;
  // Any later change of its bytes is sure to change the tag, so they may be remembered.
  bool is_at_rest = false;

  bool has_last_write_of(const Version& other) const {
    return last_write != 0 && last_write == other.last_write && size == other.size;
  }
  bool operator==(const Version& other) const {
    return (size == other.size && tag == other.tag) ||
           (is_unsettled && other.is_unsettled && has_last_write_of(other));
  }
};

// Called after reading: it proves that the bytes belong to the header seen under `expected`.
void require_same(const std::optional<Version>& now, const Version& expected);

struct Range {
  int64_t offset = 0;
  int64_t count = 0;
  std::byte* out = nullptr;  // only for reading

  int64_t end() const { return offset + count; }
};

// Ranges this close share a request, which costs more than the bytes between them. Blocks are cut
// by it, so it must never change.
constexpr int64_t kSmallGap = 32 << 10;

// Sorted, cut off at `size`, and joined where at most `gap` bytes lie between them.
std::vector<Range> merged(std::span<const Range> ranges, int64_t size, int64_t gap);

// What is to be parsed should stay in the processor's cache.
enum class Purpose : uint8_t { kForABatch, kToParse };

// Ranges of one file, in any order.
struct Request {
  const char* name = nullptr;
  const Version* version = nullptr;  // that they must come from; null for any one version
  std::span<const Range> ranges;
  Purpose purpose = Purpose::kForABatch;
};

// Where some of a file's bytes lie in its descriptor, which has `limit` bytes.
struct Extent {
  int64_t offset = 0;
  int64_t count = 0;
  int64_t limit = 0;
};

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

  // Fills every range, and then checks the version.
  void serve(const Request& request) const;
  virtual void read_ranges(std::span<const Range> ranges) const;

  // Starts fetching the ranges, which may reach past the end, for reads through this object. This
  // is where a store merges ranges and overlaps requests. It may throw as reading them would.
  virtual void prefetch(std::span<const Range> /*ranges*/) const {}
  // What that keeps in this process's memory, until the file is closed.
  virtual int64_t bytes_in_memory() const { return 0; }

  // Waits for a range that was prefetched. It is null unless that then lies there in one piece.
  virtual const std::byte* in_memory(const Range& /*range*/) const { return nullptr; }

  // For cuFile, if the bytes are in a local file. It suits cuFile if it was opened with kDirect.
  virtual std::optional<int> descriptor() const { return std::nullopt; }
  // Where the range starts there, if it is there. One that goes on elsewhere does so at a block's
  // edge, in both places.
  virtual std::optional<Extent> extent(int64_t offset, int64_t count) const {
    return Extent{offset, count, size()};
  }
};

// With kDirect, reads bypass the page cache. A store that has none ignores this.
enum class Caching : uint8_t { kCached, kDirect };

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
  std::string folder = {};           // to keep to, with its slash; names still start from the root
  int64_t most_entries = INT64_MAX;  // files and folders, after which the listing ends early
  // Whether a folder could hold wanted files. A broken link that may stand for one is an error.
  NameFilter may_hold = [](const std::string&) { return true; };
};

// Throws DataError, unless the name is plainly a file's.
void refuse_broken_link(const std::string& root, const std::string& name);

// Names are relative to its location, with "/" between folders, and may start with "./". Any thread
// may call any method. While the store is out of reach, whatever has to ask it throws StoreError:
// to answer that a file is missing would get a sound sample masked.
class Store : public std::enable_shared_from_this<Store> {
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

  // Empty unless `name` is a file. Where asking is slow, this and open() may go by what was last
  // seen, until a read shows otherwise or forget() is called.
  virtual std::optional<Version> version(const char* name) const = 0;

  virtual std::unique_ptr<File> open(const char* name, Caching caching) const = 0;

  // The rest is optional.

  // Whether anything has that name, even if it cannot be read.
  virtual bool has(const std::string& name) const { return version(name.c_str()).has_value(); }

  // What tells it from other stores, in any process.
  virtual std::string address() const { return location(); }

  // Whether every read is a request to a server, which cuFile cannot make.
  virtual bool is_remote() const { return false; }
  // Whether the range lies in a local file already.
  virtual bool has_locally(const char* /*name*/, const Range& /*range*/) const {
    return !is_remote();
  }

  // Fills every range, or throws. While the data is at hand, the fast path reads through this, a
  // run of samples at a time.
  virtual void read(std::span<const Request> requests, Locality locality) const;

  // Starts fetching sorted ranges that many later reads will want. If they are then in this
  // process's memory, they stay there while the result lives, which the store must outlive.
  // Otherwise it is null.
  virtual std::shared_ptr<void> hold(const char* name, std::span<const Range> ranges) const;

  // Says that the file has changed, so that nothing of an earlier version need be kept.
  virtual void forget(const char* /*name*/) const {}
  // Brings all that it goes by up to date.
  virtual void refresh() const {}

  // Each reading thread calls this first. From then on it may be unable to use anything but this
  // store, standard error included.
  virtual void prepare_thread() const {}
};

}  // namespace sampletrack
