#include "dataset/lists/listed_name.h"

#include <algorithm>
#include <array>

#include "formats/text_file.h"

namespace sampletrack {

size_t plain_length(std::string_view text) {
  static constexpr auto kPlain = [] {
    std::array<bool, 256> plain{};
    for (size_t c = '!'; c <= '~'; c++) plain[c] = true;
    for (const char c : std::string_view("\\\"',;|#")) plain[static_cast<uint8_t>(c)] = false;
    return plain;
  }();
  const auto is_plain = [](char c) { return kPlain[static_cast<uint8_t>(c)]; };
  return std::ranges::find_if_not(text, is_plain) - text.begin();
}

std::string cleaned_name(std::string_view text) {
  std::string slashed;
  for (const char c : bare_text(text)) {
    const bool doubled = c == '\\' && slashed.ends_with('/');
    if (!doubled) slashed += c == '\\' ? '/' : c;
  }
  return slashed;
}

std::optional<std::string> existing_name(std::string_view text, const NameTests& tests) {
  const std::string bare = bare_text(text);
  const std::string cleaned = cleaned_name(text);
  const std::array readings{text, trim(text), unwrap(trim(text)), std::string_view(bare),
                            std::string_view(cleaned)};
  for (size_t i = 0; i < readings.size(); i++) {
    if (readings[i].empty() || (i > 0 && readings[i] == readings[i - 1])) continue;
    if (std::string name(readings[i]); tests.exists(name)) return name;
  }
  return std::nullopt;
}

}  // namespace sampletrack
