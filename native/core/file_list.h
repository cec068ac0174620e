// A list of file names, one to a line, as people save and type it.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/names.h"

namespace sampletrack {

// Settles a line that has more than one reading. It is not asked about plain lines.
using ExistsTest = std::function<bool(const std::string& name)>;

// Errors name the line; the caller adds the list's name.
Names parse_file_list(std::string_view bytes, const ExistsTest& exists);

}  // namespace sampletrack
