// The text of a file list or a table, unless it is some other kind of file.
#pragma once

#include <functional>
#include <string_view>

#include "base/source.h"

namespace sampletrack {

// Calls `parse`. If that throws DataError and the file is no text, the error says what it is.
void parse_list_text(const Source& list, const std::function<void(std::string_view)>& parse);

}  // namespace sampletrack
