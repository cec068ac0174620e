#include "dataset/file_list.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/paths.h"
#include "base/unicode.h"
#include "formats/foreign.h"
#include "formats/npy/stored_array.h"
#include "formats/zip.h"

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

// A byte order mark stays in the text, where it is trimmed like a space.
std::string decode(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return decode_wide(bytes, 4, false);
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return decode_wide(bytes, 4, true);
  if (bytes.starts_with("\xFF\xFE")) return decode_wide(bytes, 2, false);
  if (bytes.starts_with("\xFE\xFF")) return decode_wide(bytes, 2, true);
  // With no mark, UTF-16 shows in the zero bytes of its ASCII characters.
  const size_t zero = bytes.find('\0');
  if (zero == std::string_view::npos) return std::string(bytes);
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

std::string_view trim(std::string_view text) {
  constexpr std::array kBlanks{" "sv,      "\t"sv,     "\f"sv,     "\x1A"sv,  "\u00A0"sv,
                               "\u200B"sv, "\u202F"sv, "\u3000"sv, "\uFEFF"sv};
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const auto blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

// Spreadsheets end rows with separators and quote cells; word processors curl the quotes.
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

bool is_plain(std::string_view line) {
  return has_array_extension(line) && std::ranges::all_of(line, [](char c) {
           return c > ' ' && c < 0x7F && "\\\"',;#"sv.find(c) == std::string_view::npos;
         });
}

void refuse_columns(std::string_view line) {
  for (size_t at = 0; (at = line.find_first_of(" \t,;", at + 1)) != std::string_view::npos;) {
    if (!has_array_extension(unwrap(line.substr(0, at)))) continue;
    throw DataError("\"", line, "\" has more than a file name; give one name on each line, and ",
                    "read labels with fields=[...]");
  }
}

// The name that a line means, or nothing for a blank line or a comment.
std::optional<std::string> interpret(std::string_view line, const ExistsTest& exists) {
  if (line.find('\0') != std::string_view::npos) throw DataError("it is not text");
  if (is_plain(line)) return std::string(line);
  const std::string recoded = is_utf8(line) ? std::string(line) : from_windows_1252(line);
  const std::string_view bare = unwrap(trim(recoded));
  if (bare.empty()) return std::nullopt;
  std::string slashed;
  for (const char c : bare) {
    const bool doubled = c == '\\' && slashed.ends_with('/');
    if (!doubled) slashed += c == '\\' ? '/' : c;
  }
  // The most literal reading wins, so any real name can be listed.
  for (const std::string_view name : {line, trim(line), unwrap(trim(line)), bare, {slashed}}) {
    if (exists(std::string(name))) return std::string(name);
  }
  if (bare.starts_with("# ") || (bare.starts_with('#') && !has_array_extension(bare))) {
    return std::nullopt;
  }
  if (bare.starts_with('#')) {
    if (exists(slashed.substr(1))) return std::nullopt;
    throw DataError("\"", bare.substr(0, 200), "\" is not a file; put a space after a comment's #");
  }
  refuse_columns(bare);
  if (!has_array_extension(bare)) throw DataError("\"", bare.substr(0, 200), "\" is not a file");
  return slashed;
}

Names parse_lines(std::string_view bytes, const ExistsTest& exists) {
  const std::string text = decode(bytes);
  std::string_view rest = text;
  Names names;
  for (int64_t number = 1; !rest.empty(); number++) {
    const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
    const std::string_view line(rest.begin(), std::ranges::find_if(rest, is_break));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(1, rest.size()));
    try {
      if (const auto name = interpret(line, exists)) names.add(*name);
    } catch (const DataError& error) {
      throw DataError("line ", number, ": ", error.what());
    }
  }
  return names;
}

// In any encoding: the wide ones only add zero bytes to these characters.
bool mentions_an_array(std::string text) {
  std::erase(text, '\0');
  for (char& c : text) c = lower(c);
  return text.find(".npy") != std::string::npos || text.find(".npz") != std::string::npos;
}

void refuse_other_kinds(const Source& list) {
  const std::string start = list.read_string(0, std::min(list.size(), kTellingBytes));
  if (start.starts_with("\x93NUMPY") || is_zip(list)) {
    const auto known = is_zip(list) ? foreign_archive(list) : std::nullopt;
    throw DataError(
        known.value_or("it is not text; file_list takes a text file with one name on each line"));
  }
  if (const auto known = foreign_format(start)) throw DataError(*known);
  const bool marked = start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
                      start.starts_with("\0\0\xFE\xFF"sv);
  if (is_binary(start) && !marked && !mentions_an_array(start)) {
    throw DataError("it is not a list of files, and ", why_not_npy(start));
  }
}

}  // namespace

Names parse_file_list(const Source& list, const ExistsTest& exists) {
  // A name may look like magic bytes, so the lines go first, unless reading them takes much memory.
  constexpr int64_t kLarge = 16 << 20;
  if (list.size() > kLarge && is_binary(list.read_string(0, kLarge / 16))) refuse_other_kinds(list);
  try {
    Names names = parse_lines(list.read_string(0, list.size()), exists);
    if (names.empty()) throw DataError("it lists no files");
    return names;
  } catch (const DataError&) {
    refuse_other_kinds(list);
    throw;
  }
}

}  // namespace sampletrack
