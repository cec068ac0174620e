// Random access to samples. Locating one reads its header; a SampleReader then reads its bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/catalog.h"
#include "core/region.h"
#include "core/stored_array.h"
#include "reading/stack_cache.h"

namespace sampletrack {

struct Sample {
  View view;
  Box box;  // the part that is wanted
  const char* name = nullptr;
  Stamp stamp;                               // of the file when `view` was true
  std::shared_ptr<const Source> bytes;       // null when they are still in the file
  std::shared_ptr<const StackLayout> stack;  // null for a file of its own

  int64_t output_bytes() const { return volume(box.shape) * view.dtype.size; }
};

// A field's usual sample. All the others must share its dtype and rank.
struct Exemplar {
  int64_t index = 0;
  View view;
  std::string header;  // of a plain .npy file; empty for any other kind of sample
};

struct AccessOptions {
  bool direct = false;  // O_DIRECT
  bool may_map = true;
  bool may_stream = false;  // see StackCache
  // A file up to this size is read whole with its header, which saves opening it twice.
  int64_t slurp_bytes = 32 << 10;
};

class Dataset {
 public:
  // How many samples are tried, spread over the dataset, before none is said to be readable.
  static constexpr int64_t kMaxProbes = 1000;

  Dataset(const DataOptions& data, const AccessOptions& access, Problems& problems);

  const Catalog& catalog() const { return catalog_; }
  const AccessOptions& access() const { return access_; }
  StackCache& stacks() const { return stacks_; }

  // Throws the first sample's error if the field has no readable sample.
  const Exemplar& exemplar(size_t field) const;

  // Errors hold the cause alone; Catalog::blame adds the sample. `refresh` is StackCache's.
  Sample locate(size_t field, int64_t index, bool refresh) const;

  // The two demands that locating makes of a sample whose header is sound.
  void require_usual_kind(size_t field, const View& view) const;
  void require_room_to_inflate(const StoredArray& array) const;

 private:
  Sample locate_file(const Field& field, int64_t index) const;
  void choose_exemplar(size_t field);

  Catalog catalog_;
  AccessOptions access_;
  int64_t inflate_limit_;
  mutable StackCache stacks_;
  std::vector<std::optional<Exemplar>> exemplars_;
  std::vector<std::string> first_errors_;
};

}  // namespace sampletrack
