#include "base/unicode.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>
#include <vector>

#include "base/error.h"

namespace sampletrack {
namespace {

struct Decomposition {
  uint32_t code;
  uint32_t first;
  uint32_t second;  // or 0
};

// A run of characters with one combining class.
struct Marks {
  uint32_t first;
  uint32_t last;
  uint32_t rank;
};

#include "base/unicode_table.inc"

// A Hangul syllable is a leading consonant, a vowel and perhaps a trailing consonant.
constexpr uint32_t kFirstSyllable = 0xAC00;
constexpr uint32_t kFirstLead = 0x1100;
constexpr uint32_t kFirstVowel = 0x1161;
constexpr uint32_t kNoTrail = 0x11A7;
constexpr uint32_t kLeads = 19;
constexpr uint32_t kVowels = 21;
constexpr uint32_t kTrails = 28;

// `text` is UTF-8.
uint32_t take_character(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const int ones = std::countl_one(lead);
  uint32_t code = lead & (0x7FU >> ones);
  for (int i = 1; i < ones; i++) code = code << 6 | (static_cast<uint8_t>(text[i]) & 0x3FU);
  text.remove_prefix(std::max(ones, 1));
  return code;
}

uint32_t combining_class(uint32_t code) {
  const auto* found = std::ranges::lower_bound(kMarks, code, {}, &Marks::last);
  return found != std::end(kMarks) && found->first <= code ? found->rank : 0;
}

void decompose(uint32_t code, std::vector<uint32_t>& out) {
  if (const uint32_t syllable = code - kFirstSyllable; syllable < kLeads * kVowels * kTrails) {
    out.push_back(kFirstLead + syllable / kTrails / kVowels);
    out.push_back(kFirstVowel + syllable / kTrails % kVowels);
    if (syllable % kTrails != 0) out.push_back(kNoTrail + syllable % kTrails);
    return;
  }
  const auto* found = std::ranges::lower_bound(kDecompositions, code, {}, &Decomposition::code);
  if (found == std::end(kDecompositions) || found->code != code) return out.push_back(code);
  decompose(found->first, out);
  if (found->second != 0) decompose(found->second, out);
}

std::optional<uint32_t> compose(uint32_t first, uint32_t second) {
  const uint32_t syllable = first - kFirstSyllable;
  if (first - kFirstLead < kLeads && second - kFirstVowel < kVowels) {
    return kFirstSyllable + ((first - kFirstLead) * kVowels + second - kFirstVowel) * kTrails;
  }
  if (syllable < kLeads * kVowels * kTrails && syllable % kTrails == 0 &&
      second - kNoTrail - 1 < kTrails - 1) {
    return first + second - kNoTrail;
  }
  static const auto pairs = [] {
    std::map<std::pair<uint32_t, uint32_t>, uint32_t> found;
    for (const auto& [code, one, other] : kDecompositions)
      found.emplace(std::pair(one, other), code);
    return found;
  }();
  const auto found = second == 0 ? pairs.end() : pairs.find({first, second});
  return found == pairs.end() ? std::nullopt : std::optional(found->second);
}

// A character and the accents or Hangul parts that follow it. `text` is UTF-8.
std::string_view take_letter(std::string_view& text) {
  const std::string_view whole = text;
  take_character(text);
  while (starts_inside_letter(text)) take_character(text);
  return whole.substr(0, whole.size() - text.size());
}

}  // namespace

bool is_ascii(std::string_view text) {
  // With no early exit, it is vectorized, which counts for a million names.
  uint8_t all = 0;
  for (const char c : text) all |= static_cast<uint8_t>(c);
  return all < 0x80;
}

void append_utf8(uint32_t code, std::string& out) {
  const int extra = int{code >= 0x80} + int{code >= 0x800} + int{code >= 0x10000};
  constexpr std::array<uint32_t, 4> kLead{0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLead[extra] | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; i--) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

std::string decomposed(std::string_view text) {
  if (is_ascii(text) || !is_utf8(text)) return std::string(text);
  std::vector<uint32_t> codes;
  while (!text.empty()) decompose(take_character(text), codes);
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::ranges::find(run, codes.end(), 0U, combining_class);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end == run ? run + 1 : end;
  }
  std::string out;
  for (const uint32_t code : codes) append_utf8(code, out);
  return out;
}

std::string composed(std::string_view text) {
  if (is_ascii(text) || !is_utf8(text)) return std::string(text);
  const std::string apart = decomposed(text);
  std::string_view rest = apart;
  std::string out;
  uint32_t letter = take_character(rest);
  while (!rest.empty()) {
    const uint32_t next = take_character(rest);
    const auto both = compose(letter, next);
    if (!both) append_utf8(letter, out);
    letter = both.value_or(next);
  }
  append_utf8(letter, out);
  return out;
}

bool starts_inside_letter(std::string_view text) {
  if (text.empty() || !is_utf8(text)) return false;
  const uint32_t code = take_character(text);
  return combining_class(code) != 0 || (code >= kFirstVowel && code < kNoTrail + kTrails);
}

std::string spelled_like(std::string_view text, std::string_view model) {
  if (is_ascii(text) || is_ascii(model) || !is_utf8(text) || !is_utf8(model))
    return std::string(text);
  std::map<std::string, std::string_view> forms;
  while (!model.empty()) {
    const std::string_view letter = take_letter(model);
    forms.emplace(decomposed(letter), letter);
  }
  std::string out;
  while (!text.empty()) {
    const std::string_view letter = take_letter(text);
    const auto form = forms.find(decomposed(letter));
    out += form == forms.end() ? letter : form->second;
  }
  return out;
}

}  // namespace sampletrack
