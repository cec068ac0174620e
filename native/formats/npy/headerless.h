// Files that hold an array's values and nothing else, as np.memmap and ndarray.tofile write them.
#pragma once

#include <memory>

#include "formats/field_source.h"
#include "formats/npy/stored_array.h"

namespace sampletrack {

// Whether at least half of the field's first few files are such. Their names do not tell: token
// files with no header are often called .npy.
bool is_headerless(const Store& store, const FieldFiles& files);

// One of the field's files, with a header or without.
StoredArray open_field_array(std::shared_ptr<const Source> file, const char* name,
                             const FieldFiles& files, Wanted wanted = Wanted::kHeader);

}  // namespace sampletrack
