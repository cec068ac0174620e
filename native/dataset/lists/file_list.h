// A list of file names, one to a line, as people save and type it.
#pragma once

#include "base/names.h"
#include "base/source.h"
#include "dataset/lists/listed_name.h"

namespace sampletrack {

// Errors name the line, or the kind of a file that is no list; the caller adds the list's name.
Names parse_file_list(const Source& list, const NameTests& tests);

}  // namespace sampletrack
