// One unit on its way from its file to its samples.
#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <optional>

#include "formats/units/units.h"
#include "storage/derived.h"

namespace sampletrack {

// Its values are in memory, in its file, or in a cache. It is a source of them in any case.
class LoadedUnit : public Source {
 public:
  LoadedUnit() = default;
  LoadedUnit(Decoded decoded, const Store& store, const char* name, Version version);
  explicit LoadedUnit(Derived::Kept kept);

  int64_t size() const override { return size_; }
  const std::byte* data() const override { return decoded.values.data(); }
  void read(int64_t offset, Bytes out) const override;

  bool is_in_memory() const { return !decoded.is_in_file && !kept; }
  // All but the values, as a cache keeps it.
  std::string head() const;
  int64_t bytes_in_memory() const;

  Decoded decoded;
  std::optional<Derived::Kept> kept;
  // Of one that is in its file. The store outlives whatever reads it.
  const Store* store = nullptr;
  const char* name = nullptr;
  Version version;

 private:
  int64_t size_ = 0;
};

// Reads ranges of many units together, with one request for each file.
class UnitReads {
 public:
  explicit UnitReads(bool may_map) : may_map_(may_map) {}

  // Unless it is in memory, the unit must live until finish().
  void add(const LoadedUnit& unit, const Range& range);
  void finish(Locality locality);

 private:
  void read_kept();

  bool may_map_;
  std::vector<std::pair<const LoadedUnit*, Range>> in_files_;
  const Derived::Kept* kept_ = nullptr;
  std::vector<Range> in_cache_;
};

}  // namespace sampletrack
