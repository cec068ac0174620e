// Why a name or a pattern led to no array, where what lies near it can tell. Only errors ask.
#pragma once

#include <optional>
#include <string>

#include "core/file.h"
#include "core/pattern.h"

namespace sampletrack {

// The cause, if `name` is a file or a folder of another kind, or asks for a member of something
// that is not a .npz file, as "a.h5:x" does.
std::optional<std::string> other_kind_at(const Folder& root, const std::string& name);

// "; a.h5: it is an HDF5 file...", about a file under `root` that was probably meant, or "". They
// look at only the start of a large tree.
std::string hint_for_folder(const Folder& root, const std::string& root_path);
std::string hint_for_pattern(const Folder& root, const std::string& root_path,
                             const FieldSpec& pattern);

}  // namespace sampletrack
