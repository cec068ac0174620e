#include "dataset/lists/listed_name.h"

#include <algorithm>
#include <array>

#include "formats/text_file.h"

namespace sampletrack {

bool is_plain_name(std::string_view text) {
  return std::ranges::all_of(text, [](char c) {
    return c > ' ' && c < 0x7F && c != '\\' && c != '"' && c != '\'' && c != ',' && c != ';' &&
           c != '#';
  });
}

std::string cleaned_name(std::string_view text) {
  const std::string recoded = as_utf8(text);
  std::string slashed;
  for (const char c : unwrap(trim(recoded))) {
    const bool doubled = c == '\\' && slashed.ends_with('/');
    if (!doubled) slashed += c == '\\' ? '/' : c;
  }
  return slashed;
}

std::optional<std::string> existing_name(std::string_view text, const NameTests& tests) {
  const std::string recoded = as_utf8(text);
  const std::string cleaned = cleaned_name(text);
  const std::array readings{text, trim(text), unwrap(trim(text)), unwrap(trim(recoded)),
                            std::string_view(cleaned)};
  for (size_t i = 0; i < readings.size(); i++) {
    if (readings[i].empty() || (i > 0 && readings[i] == readings[i - 1])) continue;
    if (std::string name(readings[i]); tests.exists(name)) return name;
  }
  return std::nullopt;
}

}  // namespace sampletrack
