#include "dataset/field.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/paths.h"
#include "formats/member_error.h"

namespace sampletrack {

Field::Field(std::vector<Piece> pieces) : pieces_(std::move(pieces)), verdicts_(pieces_.size()) {
  std::vector<int64_t> samples{0};
  std::vector<int64_t> files{0};
  for (const Piece& piece : pieces_) {
    if (piece.size > INT64_MAX / 2 - samples.back()) {
      throw ArgumentError("together the datasets have more than 2^62 samples");
    }
    samples.push_back(samples.back() + piece.size);
    files.push_back(files.back() + piece.source->files.names.size());
    const std::string& root = piece.source->context.store.location();
    roots_.emplace_back(without_dot_slash(root.ends_with('/') ? root : root + "/"));
  }
  samples_ = Starts(std::move(samples));
  files_ = Starts(std::move(files));
  for (int64_t piece = 0; piece < std::ssize(pieces_); piece++) {
    std::optional<Exemplar> own = pieces_[piece].source->files.exemplar;
    if (!own) continue;
    own->index += samples_.first(piece);
    if (!exemplar_) exemplar_ = own;
    if (same_kind(own->view, exemplar_->view)) continue;
    throw ArgumentError("datasets can be concatenated only if each field has one dtype and one ",
                        "number of dimensions, but ", full_name(exemplar_->index), " is ",
                        kind_text(exemplar_->view), " and ", full_name(own->index), " is ",
                        kind_text(own->view));
  }
}

Field::Place Field::place(const Starts& starts, int64_t number) const {
  const Starts::Member own = starts.member_of(number);
  return {*pieces_[own.group].source, own.within, own.group};
}

int64_t Field::file_of(int64_t index) const {
  const auto [source, own, piece] = place(samples_, index);
  return source.files.names.empty() ? kNoFile : files_.first(piece) + source.starts.group_of(own);
}

std::string Field::file_name(int64_t file) const {
  const auto [source, own, piece] = place(files_, file);
  return (is_joined() ? roots_[piece] : "") + source.files.names[own];
}

int64_t Field::first_in(int64_t file) const {
  const auto [source, own, piece] = place(files_, file);
  return samples_.first(piece) + source.starts.first(own);
}

int64_t Field::samples_in(int64_t file) const {
  const Place at = place(files_, file);
  return at.source.starts.count(at.number);
}

std::unique_ptr<FileSurvey> Field::survey(int64_t file) const {
  const Place at = place(files_, file);
  return at.source.survey(at.number);
}

void Field::write_source_info(int64_t index, std::string& out) const {
  const auto [source, own, piece] = place(samples_, index);
  source.write_name(own, out);
  if (pieces_[piece].shares_names && !is_absolute(out)) out.insert(0, roots_[piece]);
}

void Field::expect_source_infos(std::span<const int64_t> indices) const {
  const FieldFiles& files = first().files;
  if (is_joined() || !first().starts.is_one_each() || files.names.empty()) return;
  for (const int64_t index : indices) __builtin_prefetch(files.label(index));
}

std::string Field::source_info(int64_t index) const {
  std::string name;
  write_source_info(index, name);
  return name;
}

std::optional<int64_t> Field::index_of(std::string_view source_info) const {
  for (int64_t piece = 0; piece < std::ssize(pieces_); piece++) {
    std::string_view name = source_info;
    if (pieces_[piece].shares_names && name.starts_with(roots_[piece])) {
      name.remove_prefix(roots_[piece].size());
    } else if (pieces_[piece].shares_names && !is_absolute(name)) {
      continue;
    }
    for (const std::string_view form : {name, source_info}) {
      const auto own = pieces_[piece].source->index_of(form);
      if (own) return samples_.first(piece) + *own;
    }
  }
  return std::nullopt;
}

std::string Field::full_name(int64_t index) const {
  const auto [source, own, piece] = place(samples_, index);
  const std::string name = name_of(source, own);
  return is_absolute(name) ? name : roots_[piece] + name;
}

DataError Field::blame(int64_t index, std::string_view cause) const {
  if (!is_joined()) return sampletrack::blame(first(), index, cause);
  return DataError(full_name(index), " (sample ", index, "): ", cause);
}

std::string Field::qualify(std::string_view cause) const {
  return about_member(is_joined() || first().files.stacked ? "" : first().files.member, cause);
}

Sample Field::locate(int64_t index, bool refresh) const {
  const Place at = place(samples_, index);
  Sample sample = sampletrack::locate(at.source, at.number, refresh);
  // A part that had no readable sample at first has no exemplar of its own.
  if (!exemplar_ || same_kind(sample.view, exemplar_->view)) return sample;
  throw DataError("it is ", kind_text(sample.view), ", but ", full_name(exemplar_->index), " is ",
                  kind_text(exemplar_->view));
}

template <typename Visit>
bool Field::for_each_piece(std::span<const int64_t> indices, const Visit& visit) const {
  std::vector<int64_t> own;
  own.reserve(indices.size());
  return samples_.for_each_group(indices, [&](int64_t piece, auto members) {
    own.clear();
    for (const Starts::Member& one : members) own.push_back(one.within);
    return visit(*pieces_[piece].source, own,
                 members | std::views::transform(&Starts::Member::slot));
  });
}

bool Field::plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const {
  if (!is_joined()) return first().plan(indices, with_data, held);
  bool all = true;
  for_each_piece(indices, [&](const FieldSource& source, const auto& own, auto /*slots*/) {
    all &= source.plan(own, with_data && source.files.exemplar, held);
    return true;
  });
  return all;
}

bool Field::hold(std::span<const int64_t> indices, Bands::Use use, BlockFetch& fetch) const {
  const auto [source, first, piece] = place(samples_, indices[0]);
  if (source.bands() == nullptr) return use.reads_whole && plan(indices, true, fetch.wanted);
  std::vector<int64_t> own(indices.begin(), indices.end());
  for (int64_t& index : own) index -= samples_.first(piece);
  return source.bands()->hold(own, use, fetch);
}

int64_t Field::bytes_for_one() const {
  const auto [source, own, piece] = place(samples_, exemplar().index);
  const auto band = source.bands() != nullptr ? source.bands()->band_at(own) : std::nullopt;
  return std::max(exemplar().view.bytes(), band ? band->bytes : 0);
}

bool Field::is_uniform() const {
  return std::ranges::all_of(pieces_, [this](const Piece& piece) {
    const auto& own = piece.source->files.exemplar;
    return own && own->view.shape == exemplar().view.shape && !own->view.swapped &&
           own->view.is_contiguous() && piece.source->fast_reads().is_uniform();
  });
}

bool Field::read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                         bool warm) const {
  if (!is_joined()) return first().fast_reads().read_uniform(indices, out, warm);
  std::vector<std::byte*> places;
  places.reserve(indices.size());
  return for_each_piece(indices, [&](const FieldSource& source, const auto& own, auto slots) {
    places.clear();
    for (const size_t slot : slots) places.push_back(out[slot]);
    return source.fast_reads().read_uniform(own, places, warm);
  });
}

bool Field::is_measurable() const {
  return std::ranges::all_of(pieces_, [](const Piece& piece) {
    const auto& own = piece.source->files.exemplar;
    return own && !own->view.swapped && piece.source->fast_reads().is_measurable();
  });
}

bool Field::measure(std::span<const int64_t> indices, std::span<Measured> samples) const {
  if (!is_joined()) return first().fast_reads().measure(indices, samples);
  return for_each_piece(indices, [&](const FieldSource& source, const auto& own, auto slots) {
    std::vector<Measured> measured(slots.size());
    if (!source.fast_reads().measure(own, measured)) return false;
    for (size_t i = 0; i < slots.size(); i++) samples[slots[i]] = std::move(measured[i]);
    return true;
  });
}

bool Field::read_measured(std::span<const int64_t> indices, std::span<const Measured> samples,
                          bool warm) const {
  if (!is_joined()) return first().fast_reads().read_measured(indices, samples, warm);
  std::vector<Measured> measured;
  measured.reserve(indices.size());
  return for_each_piece(indices, [&](const FieldSource& source, const auto& own, auto slots) {
    measured.clear();
    for (const size_t slot : slots) measured.push_back(samples[slot]);
    return source.fast_reads().read_measured(own, measured, warm);
  });
}

void Field::announce(int64_t index) const {
  const Place at = place(samples_, index);
  at.source.fast_reads().announce(at.number);
}

bool Field::read_slices(std::span<const Slice> slices, bool warm) const {
  if (!is_joined()) return first().fast_reads().read_slices(slices, warm);
  for (std::vector<Slice> own; !slices.empty(); slices = slices.subspan(own.size())) {
    const int64_t piece = samples_.group_of(slices[0].index);
    own.assign(slices.begin(),
               std::ranges::lower_bound(slices, samples_.first(piece + 1), {}, &Slice::index));
    for (Slice& slice : own) slice.index -= samples_.first(piece);
    if (!pieces_[piece].source->fast_reads().read_slices(own, warm)) return false;
  }
  return true;
}

}  // namespace sampletrack
