// A store whose every read is a request, behind the ranges that are being held in memory.
#pragma once

#include <map>
#include <memory>
#include <shared_mutex>
#include <string>
#include <vector>

#include "storage/store.h"

namespace sampletrack {

class HoldingStore : public Store {
 public:
  explicit HoldingStore(std::shared_ptr<const Store> source) : source_(std::move(source)) {}

  std::shared_ptr<void> hold(const char* name, std::span<const Range> ranges) const override;
  std::unique_ptr<File> open(const char* name, Caching caching) const override;
  void read(std::span<const Request> requests, Locality locality) const override;

  const std::string& location() const override { return source_->location(); }
  Names list(const NameFilter& wanted, const ListOptions& options) const override {
    return source_->list(wanted, options);
  }
  std::vector<FolderEntry> entries(const std::string& folder) const override {
    return source_->entries(folder);
  }
  std::optional<Version> version(const char* name) const override { return source_->version(name); }
  bool has(const std::string& name) const override { return source_->has(name); }
  bool is_remote() const override { return source_->is_remote(); }
  bool has_locally(const char* name, const Range& range) const override {
    return source_->has_locally(name, range);
  }
  void forget(const char* name) const override { source_->forget(name); }

 protected:
  const Store& source() const { return *source_; }

 private:
  // The file, once it has been asked for the ranges.
  virtual std::shared_ptr<const File> fetch(const char* name, std::span<const Range> ranges) const;
  virtual void read_unheld(std::span<const Request> requests, Locality locality) const {
    source_->read(requests, locality);
  }

  class HoldingFile;
  struct Held {
    int64_t end;
    int64_t start;
    uint64_t version;                  // a hash of it
    const std::byte* bytes;            // once they are known to have come
    std::shared_ptr<const File> file;  // which has been asked for them
  };
  // Of one file, by their ends. They may overlap.
  using HeldRanges = std::vector<Held>;

  // What has all of the range in that version, if anything does.
  static Held* find(HeldRanges& held, uint64_t version, const Range& range);
  std::optional<Held> holder(const char* name, const Version& version, const Range& range) const;
  // Each fills what it can. The first never waits, and returns the rest.
  std::vector<Range> copy_at_hand(const Request& request) const;
  bool read_held(const char* name, const Version& version, const Range& range) const;

  std::shared_ptr<const Store> source_;
  mutable std::shared_mutex mutex_;
  mutable std::map<std::string, HeldRanges, std::less<>> held_;
};

}  // namespace sampletrack
