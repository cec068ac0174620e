// A list or a CSV file that gives each file a label.
#pragma once

#include "base/names.h"
#include "base/source.h"
#include "dataset/labels.h"
#include "dataset/lists/table_layout.h"

namespace sampletrack {

struct LabelTable {
  Names names;
  Labels labels;
};

// Errors name the line, or the kind of a file that is no table; the caller adds the table's name.
LabelTable parse_label_table(const Source& table, const ColumnChoice& choice,
                             const NameTests& tests);

}  // namespace sampletrack
