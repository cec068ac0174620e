// Text as people, Windows and spreadsheets save it.
#pragma once

#include <string>
#include <string_view>

#include "base/source.h"

namespace sampletrack {

// UTF-16 and UTF-32 become UTF-8, and a byte order mark goes. Other bytes stay as they are.
std::string read_text(const Source& file);

// What is not UTF-8 is taken for Windows-1252.
std::string as_utf8(std::string_view text);

// Without the blanks around it, visible or not.
std::string_view trim(std::string_view text);

// Without quotes, straight or curled, nor the separators that a spreadsheet ends a row with.
std::string_view unwrap(std::string_view text);

// A cell as it is meant: in UTF-8, trimmed and unwrapped.
std::string bare_text(std::string_view cell);

}  // namespace sampletrack
