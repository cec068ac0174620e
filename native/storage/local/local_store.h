// A folder of a file system that this machine has mounted.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "storage/local/descriptor.h"
#include "storage/local/mapped_file.h"

namespace sampletrack {

// A name may also be absolute, or lead out of the folder. Links are followed.
class LocalStore : public Store {
 public:
  explicit LocalStore(const std::string& path) : path_(path), root_(path) {}

  const std::string& location() const override { return path_; }
  Names list(const NameFilter& wanted, const ListOptions& options) const override;
  std::vector<FolderEntry> entries(const std::string& folder) const override;
  std::optional<Version> version(const char* name) const override { return root_.version(name); }
  std::unique_ptr<File> open(const char* name, Caching caching) const override;

  std::string address() const override;
  bool has(const std::string& name) const override { return root_.has(name); }
  void read(std::span<const Request> requests, Locality locality) const override;
  std::shared_ptr<void> hold(const char* name, std::span<const Range> ranges) const override;
  void forget(const char* name) const override;
  void prepare_thread() const override;

 private:
  struct Mapping {
    Version version;
    std::shared_ptr<const MappedFile> file;  // null if that version cannot be mapped
  };

  void read_opened(std::span<const Request> requests) const;
  bool read_mapped(const Request& request) const;
  std::shared_ptr<const MappedFile> mapping(const char* name, const Version& version) const;

  std::string path_;
  Folder root_;
  mutable std::map<std::string, Mapping, std::less<>> mappings_;
};

}  // namespace sampletrack
