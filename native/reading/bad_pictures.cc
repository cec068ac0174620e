#include "reading/bad_pictures.h"

#include "base/blocks.h"
#include "formats/pictures.h"
#include "reading/sample_reader.h"

namespace sampletrack {
namespace {

std::optional<bool> is_picture(const Field& field, int64_t index) {
  constexpr int64_t kTellingBytes = 32;
  try {
    const Sample sample = field.locate(index, false);
    if (sample.view.bytes() == 0) return std::nullopt;
    std::string start(std::min(sample.view.bytes(), kTellingBytes), '\0');
    SampleReader reader(Caching::kCached);
    reader.read(sample, {{0}, {std::ssize(start)}}, reinterpret_cast<std::byte*>(start.data()));
    return starts_like_picture(start);
  } catch (const DataError&) {
    return std::nullopt;
  }
}

bool is_row_or_record(std::string_view name) {
  return name.ends_with(']') || name.find(" at index ") != std::string::npos ||
         name.find(" at key ") != std::string::npos;
}

void expect_ends_of(std::string_view bytes) {
  constexpr size_t kUsualHeader = 12 * kCacheLine;
  for (size_t at = 0; at < std::min(bytes.size(), kUsualHeader); at += kCacheLine) {
    __builtin_prefetch(&bytes[at]);
  }
  if (!bytes.empty()) __builtin_prefetch(&bytes.back());
}

constexpr size_t kLead = 4;
constexpr int64_t kVoters = 9;
using Verdict = Field::Verdict;

Verdict verdict_on(const Field& field, int64_t piece) {
  std::atomic<Verdict>& verdict = field.holds_pictures(piece);
  if (verdict != Verdict::kUnknown) return verdict;
  const int64_t size = field.sample_starts().count(piece);
  const int64_t voters = std::min(kVoters, size);
  // Spread over compressed data, each would have a unit decoded.
  const Bands* bands = field.pieces()[piece].source->bands();
  const int64_t span = bands != nullptr && bands->band_at(0) ? voters : size;
  int64_t pictures = 0;
  int64_t others = 0;
  for (int64_t i = 0; i < voters; i++) {
    const int64_t number = (span - 1) * i / std::max<int64_t>(voters - 1, 1);
    const auto vote = is_picture(field, field.sample_starts().first(piece) + number);
    if (vote) (*vote ? pictures : others)++;
  }
  return verdict = pictures == 0        ? Verdict::kNone
                   : pictures <= others ? Verdict::kSome
                                        : Verdict::kMost;
}

}  // namespace

bool may_hold_pictures(const Field& field) {
  const View& usual = field.exemplar().view;
  return usual.dtype == DType() && usual.shape.size() == 1 && !field.is_uniform();
}

bool holds_pictures(const Field& field, int64_t piece) {
  return verdict_on(field, piece) != Verdict::kNone;
}

void find_bad_pictures(const Field& field, std::span<const int64_t> indices, const Column& column,
                       const std::function<void(int64_t slot, const DataError&)>& report) {
  std::vector<std::pair<int64_t, std::string_view>> samples;
  const char* at = reinterpret_cast<const char*>(column.host.get());
  auto deferred = column.deferred.begin();
  for (int64_t slot = 0; slot < std::ssize(indices); slot++) {
    const int64_t size = column.shapes[slot];
    if (deferred != column.deferred.end() && deferred->slot == slot) {
      ++deferred;
    } else {
      samples.emplace_back(
          slot, std::string_view(std::exchange(at, at + std::max(size, column.pitch)), size));
    }
  }
  // A batch with so many other samples saves the vote.
  const auto is_one = [](const auto& sample) { return starts_like_picture(sample.second); };
  const bool is_other = std::ssize(samples) >= kVoters && std::ranges::none_of(samples, is_one) &&
                        !is_named_like_picture(field.exemplar().name);
  for (size_t i = 0, expected = 0; i < samples.size(); i++) {
    // The processor drops these hints if it is given a whole batch's at once.
    for (; expected < std::min(i + kLead, samples.size()); expected++) {
      expect_ends_of(samples[expected].second);
    }
    const auto& [slot, bytes] = samples[i];
    const int64_t piece = field.sample_starts().group_of(indices[slot]);
    const Verdict known = field.holds_pictures(piece);
    if (is_other && known <= Verdict::kNone) continue;
    const char* kind = cut_picture_kind(bytes);
    if (kind == nullptr && (known == Verdict::kNone || may_be_picture(bytes))) continue;
    const std::string name = field.source_info(indices[slot]);
    // A file or a member that is named as something else may be that. An empty row is an absent
    // one.
    const bool is_bad = is_named_like_picture(name)
                            ? kind != nullptr || holds_pictures(field, piece)
                            : (kind != nullptr || (is_row_or_record(name) && !bytes.empty())) &&
                                  verdict_on(field, piece) == Verdict::kMost;
    if (!is_bad) continue;
    if (kind != nullptr) {
      report(slot, DataError("it is a ", kind, " that is cut short after ", bytes.size(),
                             " bytes; it may be an unfinished copy"));
    } else if (bytes.empty()) {
      report(slot, DataError("it is empty"));
    } else {
      report(slot, DataError("it is no picture: it starts with \"", bytes.substr(0, 24), "\""));
    }
  }
}

}  // namespace sampletrack
