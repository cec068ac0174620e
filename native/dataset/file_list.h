// A list of file names, one to a line, as people save and type it.
#pragma once

#include <functional>
#include <string>

#include "base/names.h"
#include "base/source.h"

namespace sampletrack {

// Settles a line that has more than one reading. It is not asked about plain lines.
using ExistsTest = std::function<bool(const std::string& name)>;

// Errors name the line, or the kind of a file that is no list; the caller adds the list's name.
Names parse_file_list(const Source& list, const ExistsTest& exists);

}  // namespace sampletrack
