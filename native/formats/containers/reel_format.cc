// The "reel" format: documents that lie end to end, such as Megatron's. Opening it looks at none.
#include <utility>

#include "base/interrupt.h"
#include "formats/containers/containers.h"
#include "formats/npy/element.h"
#include "formats/row_source.h"

namespace sampletrack {
namespace {

class ReelFiles : public Containers {
 public:
  ReelFiles(const Store& store, const FieldFiles& files, Problems& problems)
      : Containers(files),
        element(Element::of(files.array.dtype).read_as("")),
        offsets(Starts::of_counts(files.reel.sizes)),
        documents(Starts::of_counts(files.reel.counts)) {
    const auto& [sizes, counts, bounds] = files.reel;
    if (std::ssize(sizes) != files.names.size() || sizes.size() != counts.size() ||
        std::ssize(bounds.values) != documents.size() + 1) {
      throw ArgumentError(files.entry, " needs a size and a count for each file, and bounds");
    }
    add_all(store, problems);
  }

  const Element element;
  // Of each file on the reel, though it may have been left out.
  const Starts offsets;
  const Starts documents;

 private:
  Add scan(const Store& /*store*/, int64_t file, const Source& contents) override {
    if (contents.size() != offsets.count(file)) throw DataError("its size has just changed");
    return [this, file] { return size() + documents.count(file); };
  }
};

class ReelField final : public RowSource, FastReads {
 public:
  ReelField(const FieldContext& context, std::shared_ptr<const ReelFiles> reel)
      : RowSource(context, reel->files(), Starts(reel->starts())), reel_(std::move(reel)) {}

 private:
  int64_t item() const { return reel_->element.size; }

  const int64_t* bounds_of(int64_t index) const {
    const int64_t file = starts.group_of(index);
    return &files.reel.bounds.values[reel_->documents.first(file) + index - starts.first(file)];
  }

  // On the reel.
  Range range_of(int64_t index) const {
    const int64_t* bounds = bounds_of(index);
    if (bounds[0] < 0 || bounds[1] < bounds[0] || bounds[1] > reel_->offsets.size() / item()) {
      throw DataError("its kept index is damaged; delete dali-sampletrack/indexes in ~/.cache");
    }
    return {bounds[0] * item(), (bounds[1] - bounds[0]) * item()};
  }

  View view_of(const Range& range) const {
    return reel_->element.view({range.count / item()}, {item()}, range.offset);
  }

  // Calls visit(file, range) for its part in each.
  template <typename Visit>
  void in_files(Range range, const Visit& visit) const {
    while (range.count > 0) {
      const int64_t file = reel_->offsets.group_of(range.offset);
      const int64_t count = std::min(range.count, reel_->offsets.first(file + 1) - range.offset);
      visit(file, Range{range.offset - reel_->offsets.first(file), count, range.out});
      range = {range.offset + count, range.count - count,
               range.out != nullptr ? range.out + count : nullptr};
    }
  }

  // They are in order.
  void read(std::span<const Range> wanted, bool warm, bool refresh) const {
    std::vector<Range> ranges;
    std::vector<std::pair<int64_t, size_t>> firsts;  // each file, and its first range
    for (const Range& one : wanted) {
      in_files(one, [&](int64_t file, const Range& own) {
        if (firsts.empty() || firsts.back().first != file) {
          firsts.emplace_back(file, ranges.size());
        } else if (Range& last = ranges.back();
                   last.end() == own.offset && last.out + last.count == own.out) {
          last.count += own.count;
          return;
        }
        ranges.push_back(own);
      });
    }
    std::vector<Version> versions(firsts.size());
    std::vector<Request> requests;
    for (size_t i = 0; i < firsts.size(); i++) {
      const auto [file, first] = firsts[i];
      const size_t end = i + 1 < firsts.size() ? firsts[i + 1].second : ranges.size();
      versions[i] = reel_->version(context.store, file, refresh);
      requests.push_back(
          {files.names[file], &versions[i], std::span(ranges).subspan(first, end - first)});
    }
    read_held(context.store, requests, locality(*this, warm, reel_->stored_bytes()));
  }

  Sample find(int64_t index, bool refresh) const override {
    Range range = range_of(index);
    const int64_t file = starts.group_of(index);
    if (range.count > 0 && range.end() <= reel_->offsets.first(file + 1)) {
      Sample sample;
      sample.view = view_of({range.offset - reel_->offsets.first(file), range.count});
      sample.name = files.names[file];
      sample.version = reel_->version(context.store, file, refresh);
      return sample;
    }
    auto bytes = std::make_unique_for_overwrite<std::byte[]>(range.count);
    range.out = bytes.get();
    read({&range, 1}, false, refresh);
    return Sample::in_memory(view_of({0, range.count}),
                             std::make_shared<MemorySource>(std::move(bytes), range.count));
  }

  // It has the usual size, which the first may be far from.
  std::optional<Exemplar> probe(int64_t file) const override {
    if (starts.count(file) == 0) return std::nullopt;
    const int64_t usual = reel_->offsets.size() / reel_->documents.size();
    return Exemplar{starts.first(file), view_of({0, usual + item()}), ""};
  }

  void add_to_fingerprint(Hash& hash) const override {
    RowSource::add_to_fingerprint(hash);
    for (const int64_t size : files.reel.sizes) hash.add(size);
  }

  bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const override {
    if (!with_data) return false;
    try {
      for (const int64_t index : indices) {
        in_files(range_of(index), [&](int64_t file, const Range& own) {
          held.expect(context.store, files.names[file], own);
        });
      }
    } catch (const DataError&) {  // Reading meets it again.
      return false;
    }
    return true;
  }

  int64_t stored_bytes(int64_t first, int64_t last) const override {
    return range_of(last - 1).end() - range_of(first).offset;
  }

  std::unique_ptr<FileSurvey> survey(int64_t file) const override {
    if (reel_->is_left_out(file)) return nullptr;
    const char* name = files.label(file);
    auto survey = std::make_unique<FileSurvey>(
        [name](std::string_view cause) { return DataError(name, ": ", cause); });
    survey->open(context.store, files.names[file],
                 [&](const File& opened) { reel_->verify(file, opened); });
    for (int64_t index = starts.first(file); index < starts.first(file + 1); index++) {
      allow_interrupt();
      survey->add(view_of(range_of(index)));
    }
    return survey;
  }

  const FastReads& fast_reads() const override { return *this; }
  bool is_measurable() const override { return true; }

  bool measure(std::span<const int64_t> indices, std::span<Measured> samples) const override {
    for (const int64_t index : indices) __builtin_prefetch(bounds_of(index));
    for (size_t i = 0; i < indices.size(); i++) samples[i].bytes = range_of(indices[i]).count;
    return true;
  }

  bool read_measured(std::span<const int64_t> indices, std::span<const Measured> samples,
                     bool warm) const override {
    std::vector<Range> ranges(indices.size());
    for (size_t i = 0; i < indices.size(); i++) {
      ranges[i] = {range_of(indices[i]).offset, samples[i].bytes, samples[i].out};
      *samples[i].shape = samples[i].bytes / item();
    }
    std::ranges::sort(ranges, {}, &Range::offset);
    read(ranges, warm, false);
    return true;
  }

  bool read_slices(std::span<const Slice> slices, bool warm) const override {
    std::vector<Range> ranges;
    ranges.reserve(slices.size());
    for (const Slice& slice : slices) __builtin_prefetch(bounds_of(slice.index));
    for (const auto& [index, whole, own] : slices) {
      const Range range = range_of(index);
      if (range.count != whole) return false;
      ranges.push_back({range.offset + own.offset, own.count, own.out});
    }
    read(ranges, warm, false);
    return true;
  }

  std::shared_ptr<const ReelFiles> reel_;
};

OpenFields scan_reel(const Store& store, const FormatOptions& /*options*/,
                     const ListedFields& fields, Problems& problems) {
  if (fields.size() != 1) throw ArgumentError("a reel has one field");
  return [reel = std::make_shared<const ReelFiles>(store, *fields[0], problems)](
             const FieldContext& context) {
    FieldSources sources;
    sources.push_back(std::make_unique<ReelField>(context, reel));
    return sources;
  };
}

const bool kReel = register_format("reel", scan_reel);

}  // namespace
}  // namespace sampletrack
