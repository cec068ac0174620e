#include "formats/records/record_field.h"

#include <deque>

#include "base/borrowed_source.h"
#include "base/buffer_pool.h"
#include "formats/containers/container_field.h"
#include "formats/containers/placed_files.h"
#include "formats/occasion.h"

namespace sampletrack {
namespace {

struct Records {
  Records(const Store& store, ListedFields given, ParseRecord parse, Problems& problems)
      : placed(store, *given.at(0), "|u1", problems), fields(std::move(given)), parse(parse) {}

  PlacedFiles placed;
  ListedFields fields;
  ParseRecord parse;
  mutable BufferPool buffers{64};
};

// Records of a batch that are read in one call. They stay in the processor's cache until parsed.
struct Run {
  static constexpr int64_t kBytes = 256 << 10;

  std::vector<int64_t> indices;
  int64_t bytes = 0;
  std::once_flag once;
  Buffer buffer;                       // none is added once it has one
  std::deque<BorrowedSource> records;  // none if they could not all be read
};

class RecordsField final : public ContainerField {
 public:
  RecordsField(const FieldContext& context, const std::shared_ptr<const Records>& records,
               size_t field)
      : ContainerField(context, *records->fields[field], {records, &records->placed}, field == 0,
                       " at index "),
        records_(*records),
        field_(field) {}

 private:
  struct Loaded {
    int64_t index;
    std::vector<RecordValue> values = {};
    std::shared_ptr<Run> run = nullptr;  // that it has yet to be taken from
    size_t number = 0;
  };

  const Places& places() const { return records_.placed.files().places; }

  int64_t number_of(int64_t index) const {
    const Starts::Member own = starts.member_of(index);
    return records_.placed.number_of(own.group, own.within);
  }

  bool has_records_checked() const override { return true; }

  Range extent(int64_t index) const override {
    const int64_t number = number_of(index);
    return {places().offsets[number], places().shapes[number]};
  }

  void write_name(int64_t index, std::string& out) const override {
    if (places().keys.empty()) return ContainerField::write_name(index, out);
    out = files.label(starts.group_of(index));
    out.append(" at key ").append(places().keys[number_of(index)]);
  }

  std::optional<int64_t> index_of(std::string_view name) const override {
    if (places().keys.empty()) return ContainerField::index_of(name);
    std::call_once(listed_, [this] {
      for (int64_t index = 0; field_ == 0 && index < starts.size(); index++) {
        by_key_.emplace(name_of(*this, index), index);
      }
    });
    const auto found = by_key_.find(std::string(name));
    return found == by_key_.end() ? std::nullopt : std::optional(found->second);
  }

  void add_sample_to_fingerprint(int64_t index, Hash& hash) const override {
    if (places().keys.empty()) return ContainerField::add_sample_to_fingerprint(index, hash);
    hash.add(std::string_view(places().keys[number_of(index)]));
  }

  std::shared_ptr<Loaded> load(int64_t index, bool refresh, bool warm) const {
    const Sample place = in_its_file(index, refresh);
    Range range = extent(index);
    auto bytes = std::make_unique_for_overwrite<std::byte[]>(range.count);
    range.out = bytes.get();
    const Request request{place.name, &place.version, {&range, 1}, Purpose::kToParse};
    read_held(context.store, {&request, 1},
              warm ? locality(*this, true, records_.placed.stored_bytes()) : Locality::kUnknown);
    const auto record = std::make_shared<MemorySource>(std::move(bytes), range.count);
    return std::make_shared<Loaded>(Loaded{index, records_.parse(record, records_.fields)});
  }

  void announce(int64_t index) const override {
    Occasion& occasion = *Occasion::current();
    if (field_ > 0 || !occasion.is_warm || occasion.batch == nullptr) return;
    const int64_t bytes = extent(index).count;
    if (bytes > kLargestMeasured) return;
    auto run = occasion.batch->get<Run>(&records_);
    if (!run || run->buffer || run->bytes + bytes > Run::kBytes) {
      occasion.batch->set(&records_, run = std::make_shared<Run>());
    }
    run->bytes += bytes;
    run->indices.push_back(index);
    const size_t number = run->indices.size() - 1;
    occasion.kept.set(&records_,
                      std::make_shared<Loaded>(Loaded{index, {}, std::move(run), number}));
  }

  void read_run(Run& run) const {
    run.buffer = records_.buffers.take(std::max(run.bytes, Run::kBytes));
    std::vector<Measured> samples(run.indices.size());
    try {
      ContainerField::measure(run.indices, samples);
      std::byte* out = run.buffer.get();
      for (Measured& sample : samples) sample.out = std::exchange(out, out + sample.bytes);
      read_extents(run.indices, samples, true, Purpose::kToParse);
    } catch (const DataError&) {
      return;  // Reading each alone finds the one at fault.
    }
    for (const Measured& sample : samples)
      run.records.emplace_back(Bytes(sample.out, sample.bytes));
  }

  void take_from_run(Loaded& loaded) const {
    const std::shared_ptr<Run> run = std::exchange(loaded.run, nullptr);
    std::call_once(run->once, [&] { read_run(*run); });
    if (run->records.empty()) return;
    loaded.values = records_.parse({run, &run->records[loaded.number]}, records_.fields);
  }

  Sample find(int64_t index, bool refresh) const override {
    Occasion* occasion = Occasion::current();
    auto loaded = occasion != nullptr ? occasion->kept.get<Loaded>(&records_) : nullptr;
    if (loaded && loaded->index == index && loaded->run && !refresh) take_from_run(*loaded);
    if (!loaded || loaded->index != index || loaded->values.empty()) {
      loaded = load(index, refresh, occasion != nullptr && occasion->is_warm);
      if (occasion != nullptr) occasion->kept.set(&records_, loaded);
    }
    const RecordValue& own = loaded->values[field_];
    if (const auto* cause = std::get_if<std::string>(&own)) throw DataError(*cause);
    return std::get<Sample>(own);
  }

  bool plan(std::span<const int64_t> indices, bool /*with_data*/, HeldFiles& held) const override {
    return field_ > 0 || ContainerField::plan(indices, true, held);
  }

  int64_t stored_bytes(int64_t first, int64_t last) const override {
    return field_ > 0 ? 0 : ContainerField::stored_bytes(first, last);
  }

  const Records& records_;
  size_t field_;
  mutable std::once_flag listed_;
  mutable std::unordered_map<std::string, int64_t> by_key_;
};

}  // namespace

Format format_of_records(ParseRecord parse) {
  return [parse](const Store& store, const FormatOptions& /*options*/, const ListedFields& fields,
                 Problems& problems) -> OpenFields {
    const auto records = std::make_shared<const Records>(store, fields, parse, problems);
    return [records](const FieldContext& context) {
      FieldSources sources;
      for (size_t field = 0; field < records->fields.size(); field++) {
        sources.push_back(std::make_unique<RecordsField>(context, records, field));
      }
      return sources;
    };
  };
}

Sample copied_sample(const DType& dtype, std::string_view bytes) {
  auto copy = std::make_unique_for_overwrite<std::byte[]>(bytes.size());
  bytes.copy(reinterpret_cast<char*>(copy.get()), bytes.size());
  return Sample::in_memory(View::flat(dtype, std::ssize(bytes) / dtype.size, 0),
                           std::make_shared<MemorySource>(std::move(copy), std::ssize(bytes)));
}

}  // namespace sampletrack
