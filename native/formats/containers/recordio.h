// MXNet's RecordIO files.
//
// A record is one or more parts. A part is the magic number, a word with the part's kind in its top
// 3 bits and its length below, and its bytes padded to a multiple of 4. The writer splits a record
// wherever it holds the magic number, and leaves that number out.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/source.h"

namespace sampletrack {

struct RecordPlace {
  // Reads the parts' headers. Throws DataError if there is no whole record at `offset`.
  RecordPlace(const Source& file, int64_t offset);

  struct Part {
    int64_t offset;
    int64_t size;
  };

  // The record's bytes, with the magic number back between the parts.
  std::shared_ptr<const Source> joined(const Source& file) const;

  std::vector<Part> parts;
  int64_t end;  // where the next record starts
};

// What mxnet.recordio.pack puts before a record's data.
struct RecordLabels {
  // The record is `size` bytes of `source` from `offset`.
  RecordLabels(const Source& source, int64_t offset, int64_t size);

  bool is_scalar;       // the header's own, and not an array after it
  int64_t count;        // of float32 values
  int64_t offset;       // in `source`
  int64_t data_offset;  // likewise
};

// Throws DataError, which says what it is instead, unless `file` starts like a RecordIO file.
void require_recordio(const Source& file);

// Every record's offset. An error says which record is damaged.
std::vector<int64_t> list_records(const Source& file);

// The offsets that an index lists, sorted and each once. An error names the line.
std::vector<int64_t> parse_record_index(std::string_view text);

}  // namespace sampletrack
