// A field that a reader needs beside the dataset's own: it is no output, and no part of the
// fingerprint. Its arrays need not share a dtype or a rank.
#pragma once

#include <memory>
#include <string>

#include "dataset/dataset_spec.h"

namespace sampletrack {

// `entry` is like one of `fields`. It lists its files into `files`, which must outlive the result.
std::unique_ptr<FieldSource> open_companion(const std::string& entry, const DatasetSpec& spec,
                                            const FieldContext& context, const FieldSources& fields,
                                            FieldFiles& files);

}  // namespace sampletrack
