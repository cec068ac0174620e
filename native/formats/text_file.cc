#include "formats/text_file.h"

#include <array>
#include <utility>

#include "base/unicode.h"

namespace sampletrack {
namespace {

using namespace std::string_view_literals;

std::string decode_wide(std::string_view bytes, size_t width, bool big_endian) {
  const auto damaged = [width] { return DataError("it is damaged UTF-", width * 8, " text"); };
  if (bytes.size() % width != 0) throw damaged();
  std::string out;
  uint32_t high = 0;
  for (; !bytes.empty(); bytes.remove_prefix(width)) {
    uint32_t code = 0;
    for (size_t i = 0; i < width; i++) {
      code = code << 8 | static_cast<uint8_t>(bytes[big_endian ? i : width - 1 - i]);
    }
    if (code > 0x10FFFF || (code >> 10 == 0x37) != (high != 0)) throw damaged();
    if (code >> 10 == 0x36) {
      high = code;
      continue;
    }
    if (high != 0) code = 0x10000 + ((std::exchange(high, 0) & 0x3FF) << 10 | (code & 0x3FF));
    append_utf8(code, out);
  }
  if (high != 0) throw damaged();
  return out;
}

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return decode_wide(bytes, 4, false);
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return decode_wide(bytes, 4, true);
  if (bytes.starts_with("\xFF\xFE")) return decode_wide(bytes, 2, false);
  if (bytes.starts_with("\xFE\xFF")) return decode_wide(bytes, 2, true);
  // With no mark, UTF-16 shows in the zero bytes of its ASCII characters.
  const size_t zero = bytes.find('\0');
  if (zero == std::string_view::npos) return bytes;
  std::array<size_t, 2> zeros{};
  for (size_t i = zero; i < bytes.size(); i++) zeros[i % 2] += size_t{bytes[i] == 0};
  return decode_wide(bytes, 2, zeros[0] > zeros[1]);
}

std::string from_windows_1252(std::string_view text) {
  constexpr std::u16string_view kHigh = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    append_utf8(byte >= 0x80 && byte < 0xA0 ? kHigh[byte - 0x80] : byte, out);
  }
  return out;
}

}  // namespace

std::string read_text(const Source& file) {
  constexpr std::string_view kMark = "\uFEFF";
  std::string text = decode_text(file.read_string(0, file.size()));
  if (text.starts_with(kMark)) text.erase(0, kMark.size());
  return text;
}

std::string as_utf8(std::string_view text) {
  return is_utf8(text) ? std::string(text) : from_windows_1252(text);
}

std::string_view trim(std::string_view text) {
  constexpr std::array kBlanks{" "sv,      "\t"sv,     "\f"sv,     "\x1A"sv,  "\u00A0"sv,
                               "\u200B"sv, "\u202F"sv, "\u3000"sv, "\uFEFF"sv};
  const auto is_visible = [](char c) { return c > ' ' && c < 0x7F; };
  if (text.empty() || (is_visible(text.front()) && is_visible(text.back()))) return text;
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const auto blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string_view unwrap(std::string_view text) {
  text = trim(text.substr(0, text.find_last_not_of(",; \t") + 1));
  constexpr auto kQuotes = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}});
  for (const auto& [open, close] : kQuotes) {
    if (text.size() >= open.size() + close.size() && text.starts_with(open) &&
        text.ends_with(close)) {
      return trim(text.substr(open.size(), text.size() - open.size() - close.size()));
    }
  }
  return text;
}

std::string bare_text(std::string_view cell) { return std::string(unwrap(trim(as_utf8(cell)))); }

}  // namespace sampletrack
