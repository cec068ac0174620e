#include "dataset/labels.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "formats/text_file.h"

namespace sampletrack {
namespace {

std::optional<double> label_number(std::string_view text) {
  std::string plain(trim(text));
  if (plain.starts_with("\u2212")) plain.replace(0, 3, "-");
  if (plain.starts_with('+')) plain.erase(0, 1);
  std::ranges::replace(plain, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (error != std::errc() || end != plain.data() + plain.size() || !std::isfinite(value))
    return {};
  return value;
}

// Such as "0 1 2", "0|1" or "[0, 1]".
bool is_list_of_numbers(std::string_view text) {
  if (text.find_first_of(" \t|;,[") == std::string_view::npos) return false;
  std::string spaced(text);
  std::ranges::replace_if(
      spaced, [](char c) { return std::string_view("|;,[]").find(c) != std::string_view::npos; },
      ' ');
  std::string_view rest = trim(spaced);
  if (rest.empty()) return false;
  while (!rest.empty()) {
    if (!label_number(take_word(rest))) return false;
  }
  return true;
}

bool marks_a_gap(std::string_view text) {
  constexpr auto kMarks = std::to_array<std::string_view>(
      {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "inf", "-inf"});
  return std::ranges::count(kMarks, lowered(text)) > 0;
}

// "1.000" is one, or a thousand. Only "0.000" would tell.
bool may_have_thousands(std::string_view text) {
  return text.size() >= 5 && (text[text.size() - 4] == '.' || text[text.size() - 4] == ',') &&
         to_integer(text.substr(text.size() - 3)) && text[0] != '0';
}

// In lower case and with no full-width letters, nor spaces and marks that slip in.
std::string loosely_spelled(std::string_view name) {
  std::string out;
  for (const std::string text = decomposed(name); const char c : text) {
    out += c;
    // U+FF01 to U+FF5E are "!" to "~".
    if (out.size() < 3 || out[out.size() - 3] != '\xEF') continue;
    const int code = 0xF000 | (out[out.size() - 2] & 0x3F) << 6 | (c & 0x3F);
    if (code >= 0xFF01 && code <= 0xFF5E)
      out.replace(out.size() - 3, 3, 1, static_cast<char>(code - 0xFEE0));
  }
  std::erase_if(out, [](char c) { return c == ' ' || c == '.' || c == '_' || c == '#'; });
  return lowered(out);
}

void warn_of_twin_classes(const std::vector<std::string>& classes) {
  std::map<std::string, std::string_view> folded;
  for (const std::string& name : classes) {
    const auto [twin, added] = folded.emplace(loosely_spelled(name), name);
    // The letters of an alphabet are classes in both cases.
    if (added || name.size() == 1) continue;
    return warn(concat("the labels \"", twin->second, "\" and \"", name, "\" look alike, and ",
                       "are two classes"));
  }
}

// Such as "scab rust", where "scab" and "rust" are classes.
bool joins_classes(std::string name, const std::set<std::string_view>& classes) {
  if (name.find_first_of(" |;,") == std::string::npos) return false;
  std::ranges::replace_if(name, [](char c) { return c == '|' || c == ';' || c == ','; }, ' ');
  for (std::string_view rest = name; !rest.empty();) {
    if (!classes.contains(take_word(rest))) return false;
  }
  return true;
}

void warn_of_doubtful_classes(const Labels& labels) {
  constexpr size_t kFewSamples = 20;
  if (labels.values.size() > kFewSamples && labels.classes.size() * 10 > labels.values.size() * 9) {
    return warn(concat("nearly every sample has a label of its own, such as \"", labels.classes[0],
                       "\"; the labels may be from the wrong column"));
  }
  const std::set<std::string_view> all(labels.classes.begin(), labels.classes.end());
  for (const std::string& name : labels.classes) {
    const bool is_gap = marks_a_gap(name) && name.size() > 1 && lowered(name) != "none";
    if (!is_gap && !joins_classes(name, all)) continue;
    return warn(concat("the label \"", name, "\" counts as a class, though it looks like ",
                       is_gap ? "a gap" : "several labels"));
  }
}

}  // namespace

bool is_number(std::string_view text) { return label_number(unwrap(trim(text))).has_value(); }

bool is_error_value(std::string_view cell) {
  constexpr auto kValues = std::to_array<std::string_view>(
      {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"});
  return std::ranges::count(kValues, cell) > 0;
}

void LabelTexts::add(std::string_view text, int64_t place) {
  const auto integer = to_integer(text);
  const bool plain = integer && (text == "0" || text[size_t{text[0] == '-'}] != '0');
  is_text_.push_back(!plain);
  if (integer && plain) return values_.push_back(*integer);
  auto found = texts_.find(text);
  if (found == texts_.end()) found = texts_.emplace(text, Text{std::ssize(texts_), place}).first;
  found->second.count++;
  values_.push_back(found->second.number);
}

bool LabelTexts::has(std::string_view text) const { return texts_.contains(text); }

Labels LabelTexts::finish(const std::function<std::string(int64_t)>& describe) {
  return are_numbers(describe) ? as_numbers(describe) : as_classes();
}

// One word among numbers would turn them all into text, and so number them anew.
bool LabelTexts::are_numbers(const std::function<std::string(int64_t)>& describe) const {
  const std::pair<const std::string, Text>* first = nullptr;
  int64_t words = 0;
  bool only_gaps = true;
  for (const auto& entry : texts_) {
    if (label_number(entry.first)) continue;
    if (is_error_value(entry.first) || entry.first == "NaN" || entry.first == "<NA>") {
      throw DataError(describe(entry.second.first_place), ": the label is \"", entry.first,
                      "\", which marks a gap; correct it or leave that sample out");
    }
    if (is_list_of_numbers(entry.first) || entry.first.starts_with("['") ||
        entry.first.starts_with("[\"")) {
      throw DataError(describe(entry.second.first_place), ": \"", entry.first,
                      "\" is not a single ",
                      "label; keep several in an array, and look them up by index");
    }
    words += entry.second.count;
    only_gaps &= marks_a_gap(entry.first);
    if (first == nullptr || entry.second.first_place < first->second.first_place) first = &entry;
  }
  if (first == nullptr) return true;
  const int64_t numbers = std::ssize(values_) - words;
  if (numbers == 0 || (!only_gaps && words > 1 && words * 10 > std::ssize(values_))) return false;
  throw DataError(describe(first->second.first_place), ": the label \"", first->first,
                  "\" is not a number, and ", numbers, " of the ", values_.size(), " labels are; ",
                  "correct it or leave that sample out");
}

Labels LabelTexts::as_numbers(const std::function<std::string(int64_t)>& describe) {
  constexpr double kLargestExact = 1LL << 53;
  const bool has_plain = std::ranges::count(is_text_, false) > 0;
  std::vector<int64_t> numbers(texts_.size());
  for (const auto& [text, seen] : texts_) {
    const double value = label_number(text).value_or(0);
    if (has_plain && (may_have_thousands(text) || text.find(',') != std::string::npos)) {
      throw DataError(describe(seen.first_place), ": the label \"", text,
                      "\" can be read in more than one way; write it with digits alone");
    }
    if (value != std::floor(value) || std::abs(value) >= kLargestExact) {
      throw DataError(describe(seen.first_place), ": the label \"", text, "\" is not a class ",
                      "number; keep other targets in an array, and look them up by index");
    }
    numbers[seen.number] = static_cast<int64_t>(value);
  }
  for (size_t i = 0; i < values_.size(); i++) {
    if (is_text_[i]) values_[i] = numbers[values_[i]];
  }
  return {std::move(values_), {}};
}

Labels LabelTexts::as_classes() {
  for (size_t i = 0; i < values_.size(); i++) {
    if (is_text_[i]) continue;
    const Text next{std::ssize(texts_), 0};
    values_[i] = texts_.emplace(std::to_string(values_[i]), next).first->second.number;
  }
  Labels labels{std::move(values_), {}};
  std::multimap<std::string, const decltype(texts_)::value_type*> sorted;  // by one Unicode form
  for (const auto& entry : texts_) sorted.emplace(composed(entry.first), &entry);
  std::vector<int64_t> ranks(texts_.size());
  const std::string* last = nullptr;
  for (const auto& [key, entry] : sorted) {
    if (last == nullptr || key != *last) labels.classes.push_back(entry->first);
    ranks[entry->second.number] = std::ssize(labels.classes) - 1;
    last = &key;
  }
  for (int64_t& value : labels.values) value = ranks[value];
  warn_of_twin_classes(labels.classes);
  warn_of_doubtful_classes(labels);
  return labels;
}

}  // namespace sampletrack
