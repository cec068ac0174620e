#include "formats/units/unit_loader.h"

#include <algorithm>
#include <utility>

#include "base/buffer_pool.h"
#include "base/copy.h"
#include "base/fork.h"
#include "base/thread_pool.h"
#include "formats/libdeflate.h"
#include "formats/zstd.h"
#include "storage/limits.h"

namespace sampletrack {
namespace {

// They are apart from the reading threads, which a reader joins while it may hold Python's lock.
struct Decoders {
  static constexpr int64_t kMostThreads = 16;

  // One more than the cores, since each waits now and then for that lock.
  ThreadPool threads{static_cast<int>(std::min(read_limits().cores + 1, kMostThreads))};
  BufferPool buffers{static_cast<size_t>(threads.size())};
  // Open blocks end in bursts, and fresh pages cost a tenth as much as inflating into them.
  BufferPool values{4 * static_cast<size_t>(threads.size()), true, 64 << 20};
};

Range range_of_unit(const Unit& unit, const Version& version) {
  return {unit.offset, unit.count < 0 ? version.size : unit.count};
}

bool is_kept_decoded(const Unit& unit) {
  return unit.kind == Unit::Kind::kCoded || unit.kind == Unit::Kind::kOpened;
}

// A table's library grows its arrays as it goes, to as much as twice their size. In memory of our
// own they take less, and the library uses the same warm pages again for the next unit.
void move_to_own_memory(Decoded& decoded) {
  constexpr size_t kLargestMoved = 64 << 20;
  const std::span<const std::byte> values = decoded.values;
  if (decoded.places.empty() || values.empty() || values.size() > kLargestMoved) return;
  const Buffer buffer = per_process<Decoders>().values.take(std::ssize(values));
  copy_past_cache(buffer.get(), values.data(), std::ssize(values));
  decoded.values = {buffer.get(), values.size()};
  decoded.owner = buffer;
}

std::optional<Decoded> without_python(const Unit& unit, std::span<const std::byte> range) {
  if (unit.codec == Unit::Codec::kOther) return std::nullopt;
  const auto decode = unit.codec == Unit::Codec::kZstd ? unzstd_at_once : inflate_zlib_at_once;
  const Buffer buffer = per_process<Decoders>().values.take(unit.bytes);
  const Bytes values(buffer.get(), unit.bytes);
  if (!decode(range, values)) return std::nullopt;
  return Decoded{buffer, values, false, {}, 0, {}};
}

Decoded decode_range(const Units& units, int64_t number, const File& file) {
  const Unit& unit = units.all[number];
  const int64_t count = range_of_unit(unit, file.version()).count;
  if (count > memory_limit() / 2) throw DataError("its block takes ", count, " bytes as stored");
  const Buffer buffer = per_process<Decoders>().buffers.take(count);
  const Bytes range(buffer.get(), count);
  file.read(unit.offset, range);
  if (auto plain = without_python(unit, range)) return std::move(*plain);
  Decoded decoded = units.decode(number, range, nullptr);
  const std::less_equal<const std::byte*> is_at_most;
  const std::byte* values = decoded.values.data();
  if (is_at_most(buffer.get(), values) && is_at_most(values, buffer.get() + count)) {
    decoded.owner = buffer;
  }
  return decoded;
}

}  // namespace

void submit_to_decoders(std::function<void()> job) {
  per_process<Decoders>().threads.submit(std::move(job));
}

UnitLoader::UnitLoader(std::shared_ptr<const Units> units, const Store& store,
                       const AccessOptions& access)
    : units_(std::move(units)),
      plain_(store.shared_from_this()),
      coded_(accessed(units_->store, {.holds_blocks = true}, false)) {
  if (access.cache) derived_.emplace(*units_->store, *access.cache);
  // Threads that a reading thread started would share its private descriptors.
  if (!access.may_stream) per_process<Decoders>();
}

const Store& UnitLoader::store_for(const Unit& unit) const {
  return is_kept_decoded(unit) ? *coded_ : *plain_;
}

void UnitLoader::require_listed(const Unit& unit, const Version& version) const {
  const std::optional<Version>& listed = units_->versions[unit.file];
  if (listed && version != *listed && !version.has_last_write_of(*listed)) {
    throw DataError(units_->names[unit.file], " has changed since the dataset was opened");
  }
  if (range_of_unit(unit, version).end() <= version.size) return;
  throw DataError("its block ends at byte ", unit.offset + unit.count, ", but its file holds ",
                  version.size, "; it may be an unfinished copy");
}

Version UnitLoader::version_of(const Unit& unit) const {
  const char* name = units_->names[unit.file];
  const auto version = store_for(unit).version(name);
  if (!version) throw DataError("there is no file ", name, " any more");
  require_listed(unit, *version);
  return *version;
}

// The text names the layout of what is kept, so another layout needs another text.
Derived::Key UnitLoader::key_of(const Unit& unit, const Version& version) const {
  return {units_->names[unit.file], version,
          concat("decoded 1 ", unit.offset, " ", unit.count, " ", unit.salt)};
}

std::optional<LoadedUnit> UnitLoader::at_hand(const Unit& unit) const {
  if (unit.kind == Unit::Kind::kRaw) {
    const Version version = version_of(unit);
    if (const int64_t held = range_of_unit(unit, version).count; held != unit.bytes) {
      throw DataError("its chunk in ", units_->names[unit.file], " has ", held, " bytes, not ",
                      unit.bytes, "; it may be an unfinished copy");
    }
    Decoded in_file;
    in_file.is_in_file = true;
    return LoadedUnit(std::move(in_file), *plain_, units_->names[unit.file], version);
  }
  if (!derived_ || !is_kept_decoded(unit)) return std::nullopt;
  auto kept = derived_->find(key_of(unit, version_of(unit)));
  return kept ? std::optional(LoadedUnit(std::move(*kept))) : std::nullopt;
}

LoadedUnit UnitLoader::decode(int64_t number) const {
  const Unit& unit = units_->all[number];
  if (unit.kind == Unit::Kind::kMade) return {units_->decode(number, {}, nullptr), *plain_, "", {}};
  const char* name = units_->names[unit.file];
  version_of(unit);  // which names a chunk's file if it is gone
  const std::shared_ptr<const File> file = store_for(unit).open(name, Caching::kCached);
  require_listed(unit, file->version());
  Decoded decoded = unit.kind == Unit::Kind::kCoded ? decode_range(*units_, number, *file)
                                                    : units_->decode(number, {}, file);
  file->require_unchanged();
  move_to_own_memory(decoded);
  LoadedUnit loaded(std::move(decoded), *plain_, name, file->version());
  if (derived_ && is_kept_decoded(unit)) {
    const std::string head = loaded.head();
    derived_->add(key_of(unit, file->version()), std::as_bytes(std::span(head)),
                  loaded.decoded.values);
  }
  return loaded;
}

// Neighbours share their requests, which are all under way before a decoder waits for any.
void UnitLoader::start_in_one_file(std::span<const Wanted> wanted) const {
  struct Fetch {
    std::shared_ptr<const UnitLoader> loader;
    std::shared_ptr<void> held;  // last, since it needs its store
  };
  const auto fetch = std::make_shared<Fetch>(shared_from_this());
  try {
    std::vector<Range> ranges;
    for (const auto& [number, slot] : wanted) {
      const Unit& unit = units_->all[number];
      if (is_kept_decoded(unit)) ranges.push_back(range_of_unit(unit, version_of(unit)));
    }
    const char* name = ranges.empty() ? "" : units_->names[units_->all[wanted[0].first].file];
    if (!ranges.empty()) fetch->held = coded_->hold(name, merged(ranges, INT64_MAX, kSmallGap));
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): decoding meets it again.
  }
  for (const auto& [number, slot] : wanted) {
    submit_to_decoders([fetch, number, weak = std::weak_ptr(slot)] {
      const auto own = weak.lock();
      try {
        if (own) own->fill(fetch->loader->decode(number));
      } catch (...) {
        own->fail();
      }
    });
  }
}

void UnitLoader::start(std::span<const Wanted> wanted) const {
  std::vector<Wanted> run;
  const auto file_of = [this](const Wanted& one) { return units_->all[one.first].file; };
  try {
    for (; !wanted.empty(); wanted = wanted.subspan(1)) {
      if (!run.empty() && file_of(run[0]) != file_of(wanted[0])) {
        start_in_one_file(run);
        run.clear();
      }
      try {
        auto loaded = at_hand(units_->all[wanted[0].first]);
        loaded ? wanted[0].second->fill(std::move(*loaded)) : run.push_back(wanted[0]);
      } catch (const DataError&) {
        wanted[0].second->fail();
      }
    }
    if (!run.empty()) start_in_one_file(run);
  } catch (...) {
    for (const auto& [number, slot] : run) slot->fail();
    for (const auto& [number, slot] : wanted) slot->fail();
    throw;
  }
}

bool UnitLoader::is_stale(int64_t number, const UnitSlot& slot) const {
  const Unit& unit = units_->all[number];
  const LoadedUnit* loaded = slot.peek();
  if (loaded == nullptr) {
    if (!slot.has_old_fault()) return false;
    if (unit.kind != Unit::Kind::kMade) store_for(unit).forget(units_->names[unit.file]);
    return true;
  }
  if (loaded->kept) return loaded->kept->is_lost();
  return loaded->decoded.is_in_file && plain_->version(loaded->name) != loaded->version;
}

}  // namespace sampletrack
