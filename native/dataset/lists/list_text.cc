#include "dataset/lists/list_text.h"

#include <algorithm>

#include "base/text.h"
#include "formats/foreign.h"
#include "formats/npy/header.h"
#include "formats/text_file.h"
#include "formats/zip.h"

namespace sampletrack {
namespace {

using namespace std::string_view_literals;

// In any encoding: the wide ones only add zero bytes to these characters.
bool mentions_an_array(std::string text) {
  std::erase(text, '\0');
  text = lowered(text);
  return text.find(".npy") != std::string::npos || text.find(".npz") != std::string::npos;
}

bool starts_like_a_table(std::string_view text) {
  constexpr size_t kShortestLine = 5;
  const std::string_view line = take_line(text);
  return line.size() >= kShortestLine && !text.empty() && printable(line) == line &&
         line.find_first_of(",;| ") != std::string_view::npos;
}

void refuse_other_kinds(const Source& list) {
  const std::string start = list.read_string(0, std::min(list.size(), kTellingBytes));
  if (start.starts_with(kNpyMagic) || is_zip(list)) {
    const auto known = is_zip(list) ? foreign_archive(list) : std::nullopt;
    throw DataError(known.value_or(
        "it is not text; file_list takes a text file with one name on each line, or a spreadsheet "
        "that is saved as CSV"));
  }
  if (const auto known = foreign_format(start)) throw DataError(*known);
  const bool marked = start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
                      start.starts_with("\0\0\xFE\xFF"sv);
  if (is_binary(start) && !marked && !mentions_an_array(start) && !starts_like_a_table(start)) {
    throw DataError("it is not a list of files, and ", why_not_npy(start));
  }
}

}  // namespace

void parse_list_text(const Source& list, const std::function<void(std::string_view)>& parse) {
  // A name may look like magic bytes, so the lines go first, unless reading them takes much memory.
  constexpr int64_t kLarge = 16 << 20;
  if (list.size() > kLarge && is_binary(list.read_string(0, kLarge / 16))) refuse_other_kinds(list);
  try {
    parse(read_text(list));
  } catch (const DataError&) {
    refuse_other_kinds(list);
    throw;
  }
}

}  // namespace sampletrack
