#include "dataset/spec_text.h"

#include <type_traits>

#include "base/text.h"

// A word is its length, a colon and its bytes. Each argument is a word with its name and a word
// with its value. A list's value is a run of words.
namespace sampletrack {
namespace {

void put_word(std::string_view word, std::string& out) {
  out.append(std::to_string(word.size())).append(":").append(word);
}

[[noreturn]] void damaged() {
  throw ArgumentError("the description of a concatenated dataset is damaged");
}

int64_t number_in(std::string_view text) {
  if (const auto number = to_integer(text)) return *number;
  damaged();
}

std::string_view take_counted(std::string_view& text) {
  const size_t colon = text.find(':');
  const auto size = static_cast<size_t>(number_in(text.substr(0, colon)));
  if (colon == std::string_view::npos || size >= text.size() - colon) damaged();
  const std::string_view word = text.substr(colon + 1, size);
  text.remove_prefix(colon + 1 + size);
  return word;
}

template <typename T>
std::string value_text(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return std::to_string(static_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value;
  } else {
    std::string words;
    for (const auto& item : value) put_word(value_text(item), words);
    return words;
  }
}

template <typename T>
void parse_value(std::string_view text, T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    value = static_cast<T>(number_in(text));
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = text;
  } else {
    while (!text.empty()) parse_value(take_counted(text), value.emplace_back());
  }
}

template <typename T>
void parse_value(std::string_view text, std::optional<T>& value) {
  parse_value(text, value.emplace());
}

template <typename T>
void put_argument(const char* name, const T& value, std::string& out) {
  put_word(name, out);
  put_word(value_text(value), out);
}

template <typename T>
void put_argument(const char* name, const std::optional<T>& value, std::string& out) {
  if (value) put_argument(name, *value, out);
}

}  // namespace

std::string spec_to_text(DatasetSpec spec) {
  std::string text;
  spec.for_each_argument([&text](const char* name, const auto& value, const char* /*doc*/) {
    put_argument(name, value, text);
  });
  return text;
}

DatasetSpec spec_from_text(std::string_view text) {
  DatasetSpec spec;
  while (!text.empty()) {
    const std::string_view given = take_counted(text);
    const std::string_view contents = take_counted(text);
    spec.for_each_argument([&](const char* name, auto& value, const char* /*doc*/) {
      if (given == name) parse_value(contents, value);
    });
  }
  return spec;
}

}  // namespace sampletrack
