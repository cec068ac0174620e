// An open dataset: its catalog, and a source of samples for each field.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/catalog.h"

namespace sampletrack {

class Dataset {
 public:
  Dataset(const DatasetSpec& spec, const AccessOptions& access, Problems& problems);
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;

  int64_t size() const { return size_; }
  size_t field_count() const { return fields_.size(); }
  const FieldSource& field(size_t number) const { return *fields_[number]; }
  const Store& store() const { return catalog_->store(); }
  const Catalog& catalog() const { return *catalog_; }
  const AccessOptions& access() const { return context_.access; }

  // It depends on the samples' names and order, and not on where the dataset lies.
  const std::string& fingerprint() const { return fingerprints_.back(); }
  // Those that it would have with only its first field, its first two, and so on.
  const std::vector<std::string>& fingerprints() const { return fingerprints_; }

  // Each sample's, if the catalog has labels.
  std::vector<int64_t> labels() const;

  // Takes the name that any field gives the sample.
  std::optional<int64_t> index_of(std::string_view source_info) const;

 private:
  void require_equal_counts(Problems& problems);

  std::shared_ptr<const Catalog> catalog_;
  FieldContext context_;
  FieldSources fields_;
  int64_t size_ = 0;
  std::vector<std::string> fingerprints_;
};

}  // namespace sampletrack
