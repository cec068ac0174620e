#include "formats/units/loaded_unit.h"

#include <algorithm>
#include <utility>

#include "base/copy.h"
#include "storage/held_files.h"

namespace sampletrack {

LoadedUnit::LoadedUnit(Decoded decoded, const Store& store, const char* name, Version version)
    : decoded(std::move(decoded)),
      store(&store),
      name(name),
      version(std::move(version)),
      size_(this->decoded.is_in_file ? this->version.size : std::ssize(this->decoded.values)) {}

// The width, the number of places, the places, and each cause with a zero byte after it.
std::string LoadedUnit::head() const {
  std::vector<int64_t> numbers{decoded.width, std::ssize(decoded.places)};
  numbers.insert(numbers.end(), decoded.places.begin(), decoded.places.end());
  std::string text(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t));
  for (const std::string& cause : decoded.causes) text.append(cause).push_back('\0');
  return text;
}

LoadedUnit::LoadedUnit(Derived::Kept found) : size_(found.size) {
  const std::string head = std::exchange(found.head, {});
  constexpr size_t kNumber = sizeof(int64_t);
  decoded.width = little_endian<int64_t>(head, 0);
  decoded.places.resize(
      std::min(little_endian<uint64_t>(head, kNumber), head.size() / kNumber - 2));
  const size_t bytes = decoded.places.size() * kNumber;
  head.copy(reinterpret_cast<char*>(decoded.places.data()), bytes, 2 * kNumber);
  for (size_t at = 2 * kNumber + bytes; at < head.size(); at += decoded.causes.back().size() + 1) {
    decoded.causes.emplace_back(head.c_str() + at);
  }
  kept = std::move(found);
}

int64_t LoadedUnit::bytes_in_memory() const {
  constexpr int64_t kOverhead = 512;
  return kOverhead + std::ssize(decoded.values) +
         std::ssize(std::as_bytes(std::span(decoded.places)));
}

void LoadedUnit::read(int64_t offset, Bytes out) const {
  require(offset, std::ssize(out));
  UnitReads reads(false);
  reads.add(*this, {offset, std::ssize(out), out.data()});
  reads.finish(Locality::kUnknown);
}

void UnitReads::add(const LoadedUnit& unit, const Range& range) {
  if (range.count == 0) return;
  if (unit.decoded.is_in_file) {
    in_files_.emplace_back(&unit, range);
  } else if (unit.kept) {
    if (kept_ != nullptr && kept_->log != unit.kept->log) read_kept();
    kept_ = &*unit.kept;
    kept_->place(range, in_cache_);
  } else {
    copy_to_batch(range.out, unit.data() + range.offset, range.count);
  }
}

void UnitReads::read_kept() {
  if (kept_ != nullptr) std::exchange(kept_, nullptr)->read(in_cache_, may_map_);
  in_cache_.clear();
}

void UnitReads::finish(Locality locality) {
  read_kept();
  if (in_files_.empty()) return;
  // In memory, a file's ranges may come in any order.
  const auto name_of = [](const auto& one) { return one.first->name; };
  if (locality != Locality::kResident) {
    std::ranges::sort(in_files_, {},
                      [&](const auto& one) { return std::pair(name_of(one), one.second.offset); });
  } else if (!std::ranges::is_sorted(in_files_, {}, name_of)) {
    std::ranges::sort(in_files_, {}, name_of);
  }
  std::vector<Range> ranges;
  ranges.reserve(in_files_.size());  // The requests point into it.
  std::vector<Request> requests;
  const LoadedUnit* last = nullptr;
  for (const auto& [unit, range] : in_files_) {
    ranges.push_back(range);
    if (unit != last &&
        (last == nullptr || last->name != unit->name || last->version != unit->version)) {
      requests.push_back({unit->name, &unit->version, {&ranges.back(), 0}});
    }
    requests.back().ranges = {requests.back().ranges.data(), &ranges.back() + 1};
    last = unit;
  }
  read_held(*in_files_[0].first->store, requests, locality);
  in_files_.clear();
}

}  // namespace sampletrack
