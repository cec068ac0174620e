#include "dataset/joined_field.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/paths.h"

namespace sampletrack {

JoinedField::JoinedField(const FieldContext& context, std::vector<Piece> pieces)
    : FieldSource(context, pieces[0].source->files()), pieces_(std::move(pieces)) {
  for (const Piece& piece : pieces_) {
    if (piece.size > INT64_MAX / 2 - starts_.back()) {
      throw ArgumentError("together the datasets have more than 2^62 samples");
    }
    starts_.push_back(starts_.back() + piece.size);
    first_files_.push_back(first_files_.back() + piece.source->file_count());
    const std::string& root = piece.source->store().location();
    roots_.emplace_back(without_dot_slash(root.ends_with('/') ? root : root + "/"));
  }
}

JoinedField::Place JoinedField::place(const std::vector<int64_t>& starts, int64_t number) {
  const size_t piece = std::ranges::upper_bound(starts, number) - starts.begin() - 1;
  return {piece, number - starts[piece]};
}

int64_t JoinedField::file_of(int64_t index) const {
  const auto [piece, own] = place(starts_, index);
  const int64_t file = pieces_[piece].source->file_of(own);
  return file == kNoFile ? kNoFile : first_files_[piece] + file;
}

std::string JoinedField::file_name(int64_t file) const {
  const auto [piece, own] = place(first_files_, file);
  return roots_[piece] + pieces_[piece].source->file_name(own);
}

int64_t JoinedField::samples_in(int64_t file) const {
  const auto [piece, own] = place(first_files_, file);
  return pieces_[piece].source->samples_in(own);
}

std::unique_ptr<FileSurvey> JoinedField::survey(int64_t file) const {
  const auto [piece, own] = place(first_files_, file);
  return pieces_[piece].source->survey(own);
}

void JoinedField::write_source_info(int64_t index, std::string& out) const {
  const auto [piece, own] = place(starts_, index);
  pieces_[piece].source->write_source_info(own, out);
  if (pieces_[piece].shares_names && !is_absolute(out)) out.insert(0, roots_[piece]);
}

std::optional<int64_t> JoinedField::index_of(std::string_view source_info) const {
  for (size_t piece = 0; piece < pieces_.size(); piece++) {
    std::string_view name = source_info;
    if (pieces_[piece].shares_names && name.starts_with(roots_[piece])) {
      name.remove_prefix(roots_[piece].size());
    } else if (pieces_[piece].shares_names && !is_absolute(name)) {
      continue;
    }
    for (const std::string_view form : {name, source_info}) {
      if (const auto own = pieces_[piece].source->index_of(form)) return starts_[piece] + *own;
    }
  }
  return std::nullopt;
}

std::string JoinedField::full_name(int64_t index) const {
  const auto [piece, own] = place(starts_, index);
  const std::string name = pieces_[piece].source->source_info(own);
  return is_absolute(name) ? name : roots_[piece] + name;
}

DataError JoinedField::blame(int64_t index, std::string_view cause) const {
  return DataError(full_name(index), " (sample ", index, "): ", cause);
}

Sample JoinedField::find(int64_t index, bool refresh) const {
  const auto [piece, own] = place(starts_, index);
  return pieces_[piece].source->locate(own, refresh);
}

void JoinedField::choose_exemplar() {
  for (size_t piece = 0; piece < pieces_.size(); piece++) {
    const FieldSource& source = *pieces_[piece].source;
    if (!source.has_exemplar()) continue;
    const Exemplar own{starts_[piece] + source.exemplar().index, source.exemplar().view, ""};
    if (!has_exemplar()) set_exemplar(own);
    if (same_kind(own.view, exemplar().view)) continue;
    throw ArgumentError("datasets can be concatenated only if each field has one dtype and one ",
                        "number of dimensions, but ", full_name(exemplar().index), " is ",
                        kind_text(exemplar().view), " and ", full_name(own.index), " is ",
                        kind_text(own.view));
  }
}

template <typename Visit>
bool JoinedField::for_each_piece(std::span<const int64_t> indices, const Visit& visit) const {
  std::vector<size_t> slots(indices.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::sort(slots, {}, [indices](size_t slot) { return indices[slot]; });
  std::vector<int64_t> own;
  for (std::span<const size_t> rest = slots; !rest.empty(); rest = rest.subspan(own.size())) {
    const size_t piece = place(starts_, indices[rest[0]]).piece;
    own.clear();
    for (const size_t slot : rest) {
      if (indices[slot] >= starts_[piece + 1]) break;
      own.push_back(indices[slot] - starts_[piece]);
    }
    if (!visit(*pieces_[piece].source, own, rest.first(own.size()))) return false;
  }
  return true;
}

bool JoinedField::plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const {
  bool all = true;
  for_each_piece(indices, [&](const FieldSource& source, const auto& own, auto /*slots*/) {
    all &= source.plan(own, with_data && source.has_exemplar(), held);
    return true;
  });
  return all;
}

bool JoinedField::is_uniform() const {
  return std::ranges::all_of(pieces_, [this](const Piece& piece) {
    if (!piece.source->has_exemplar()) return false;
    const View& own = piece.source->exemplar().view;
    return own.shape == exemplar().view.shape && !own.swapped && own.is_contiguous() &&
           piece.source->is_uniform();
  });
}

bool JoinedField::read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                               bool warm) const {
  std::vector<std::byte*> places;
  return for_each_piece(indices, [&](const FieldSource& source, const auto& own, auto slots) {
    places.clear();
    for (const size_t slot : slots) places.push_back(out[slot]);
    return source.read_uniform(own, places, warm);
  });
}

bool JoinedField::is_measurable() const {
  return std::ranges::all_of(pieces_, [](const Piece& piece) {
    const FieldSource& own = *piece.source;
    return own.has_exemplar() && !own.exemplar().view.swapped && own.is_measurable();
  });
}

bool JoinedField::measure(std::span<const int64_t> indices, std::span<Measured> samples) const {
  return for_each_piece(indices, [&](const FieldSource& source, const auto& own, auto slots) {
    std::vector<Measured> measured(slots.size());
    if (!source.measure(own, measured)) return false;
    for (size_t i = 0; i < slots.size(); i++) samples[slots[i]] = std::move(measured[i]);
    return true;
  });
}

bool JoinedField::read_measured(std::span<const int64_t> indices, std::span<const Measured> samples,
                                bool warm) const {
  std::vector<Measured> measured;
  return for_each_piece(indices, [&](const FieldSource& source, const auto& own, auto slots) {
    measured.clear();
    for (const size_t slot : slots) measured.push_back(samples[slot]);
    return source.read_measured(own, measured, warm);
  });
}

}  // namespace sampletrack
