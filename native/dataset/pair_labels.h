// From the labels of the names that were given to those of the samples that were made of them.
#pragma once

#include <span>

#include "dataset/labels.h"
#include "formats/field_source.h"

namespace sampletrack {

// One for each file of the paired fields: that of whichever of its partners were given. It is an
// error if they disagree.
Labels pair_labels(const Names& given, Labels labels, std::span<const FieldFiles> fields);

}  // namespace sampletrack
