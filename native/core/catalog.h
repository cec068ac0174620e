// The samples of a dataset: how many, what they are called, and which file holds each.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/listing.h"
#include "core/stack.h"

namespace sampletrack {

struct Place {
  int64_t file = 0;
  int64_t row = 0;
};

struct Field : FieldFiles {
  // For stacks: each file's layout when it was listed, and its first sample, then the total.
  std::vector<std::shared_ptr<const StackLayout>> stacks;
  std::vector<int64_t> starts;

  int64_t size() const { return stacked ? starts.back() : names.size(); }
  Place place(int64_t index) const;
  bool is_empty_stack(int64_t file) const {
    return stacked && stacks[file] && stacks[file]->rows() == 0;
  }
  // "a.npy", or "a.npz:x" if the field names a member.
  std::string array_name(int64_t file) const;
  void source_info(int64_t index, std::string& out) const;
  std::string source_info(int64_t index) const;
};

class Catalog {
 public:
  Catalog(const DataOptions& options, Problems& problems);

  int64_t size() const { return size_; }
  const std::vector<Field>& fields() const { return fields_; }
  const Folder& root() const { return listing_.root; }

  // It depends on the samples' names and order, and not on where the dataset lies.
  const std::string& fingerprint() const { return fingerprint_; }

  // Takes the name that any field gives the sample.
  std::optional<int64_t> index_of(std::string_view source_info) const;

  // Says which sample `cause` is about.
  DataError blame(size_t field, int64_t index, std::string_view cause) const;

 private:
  void open_stacks(Problems& problems);
  void require_equal_counts(Problems& problems);

  Listing listing_;
  std::optional<std::string> file_list_;
  std::vector<Field> fields_;
  int64_t size_ = 0;
  std::string fingerprint_;

  mutable std::once_flag indexed_;
  mutable std::vector<std::unordered_map<std::string_view, int64_t>> files_by_name_;
};

}  // namespace sampletrack
