#include "dataset/lists/file_list.h"

#include <optional>

#include "base/text.h"
#include "dataset/lists/list_text.h"
#include "formats/text_file.h"

namespace sampletrack {
namespace {

void refuse_columns(std::string_view line, const NameTests& tests) {
  for (size_t at = 0; (at = line.find_first_of(" \t,;", at + 1)) != std::string_view::npos;) {
    if (!tests.has_extension(unwrap(line.substr(0, at)))) continue;
    throw DataError("\"", line, "\" has more than a file name; give one name on each line, or ",
                    "pass columns=(0, 1) to read the second column as labels");
  }
}

// The name that a line means, or nothing for a blank line or a comment.
std::optional<std::string> interpret(std::string_view line, const NameTests& tests) {
  if (line.find('\0') != std::string_view::npos) throw DataError("it is not text");
  if (is_plain_name(line) && tests.has_extension(line)) return std::string(line);
  std::string bare = cleaned_name(line);
  if (bare.empty()) return std::nullopt;
  if (auto name = existing_name(line, tests)) return name;
  if (bare.starts_with("# ") || (bare.starts_with('#') && !tests.has_extension(bare))) {
    return std::nullopt;
  }
  if (bare.starts_with('#')) {
    if (tests.exists(bare.substr(1))) return std::nullopt;
    throw DataError("\"", bare.substr(0, 200), "\" is not a file; put a space after a comment's #");
  }
  refuse_columns(bare, tests);
  if (tests.has_extension(bare)) return bare;
  const bool heads_columns = bare.find_first_of(",;\t") != std::string::npos;
  throw DataError("\"", bare.substr(0, 200), "\" is not a file",
                  heads_columns ? "; for a table, pass columns=(names, label)" : "");
}

}  // namespace

Names parse_file_list(const Source& list, const NameTests& tests) {
  Names names;
  parse_list_text(list, [&](std::string_view rest) {
    for (int64_t number = 1; !rest.empty(); number++) {
      try {
        if (const auto name = interpret(take_line(rest), tests)) names.add(*name);
      } catch (const DataError& error) {
        throw DataError("line ", number, ": ", error.what());
      }
    }
    if (names.empty()) throw DataError("it lists no files");
  });
  return names;
}

}  // namespace sampletrack
