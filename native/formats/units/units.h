// A unit is what a format's library decodes at once: a row group's column, a chunk, some lines.
// Python says where a field's units lie, and gives the decoder.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "array/array.h"
#include "storage/store.h"

namespace sampletrack {

struct Unit {
  enum class Kind : uint8_t {
    kRaw,      // its range is its values, so nothing decodes it
    kCoded,    // the decoder is given its range
    kOpened,   // the decoder is given its file, whose range has been asked for
    kIndexed,  // likewise, but it usually only says where in the file the samples lie
    kMade,     // the decoder is given nothing
  };

  enum class Codec : uint8_t { kOther, kZstd, kZlib };

  Kind kind = Kind::kMade;
  int64_t file = 0;
  int64_t offset = 0;
  int64_t count = 0;  // negative for all of a file
  int64_t bytes = 0;  // about, once it is decoded. Blocks are cut by it
  int64_t salt = 0;   // with the range, it tells the result from any other in a cache
  // If its range is exactly its `bytes` under one of these, the decoder is only needed for a fault.
  Codec codec = Codec::kOther;
};

struct Decoded {
  std::shared_ptr<const void> owner;  // of the values
  std::span<const std::byte> values;
  bool is_in_file = false;  // the offsets are the file's, and there are no values
  // Of a table: for each column and then each row, an offset in bytes and extents, `width` numbers
  // in all. A bad sample has -1 less the number of its cause for an offset.
  std::vector<int64_t> places;
  int64_t width = 0;
  std::vector<std::string> causes;
};

// A DataError holds the cause alone. It is called on threads that do nothing else.
using Decoder =
    std::function<Decoded(int64_t unit, Bytes range, const std::shared_ptr<const File>& file)>;

struct Units {
  std::shared_ptr<const Store> store;
  Names names;
  std::vector<Unit> all;
  Decoder decode;
  bool hold_many_samples = false;
  // As the files were when the units were found.
  std::vector<std::optional<Version>> versions = {};
};

// An array that is cut into chunks of one shape, which are units, in C order. A raw one has that
// shape, and any other leaves out what lies past the array's end.
struct Grid {
  Shape shape;
  Shape chunk;
  int64_t first_unit = 0;
};

// How one field's samples lie in units.
struct UnitLayout {
  std::shared_ptr<const Units> units;
  std::vector<Grid> grids = {};  // of arrays: one for each file

  // Of a table.
  std::vector<int64_t> file_rows = {};
  std::vector<int64_t> unit_rows = {};
  std::vector<int64_t> picks = {};  // the row of each sample, unless they are all, in order
  int64_t column = 0;
  int64_t columns = 1;
  size_t rank = 0;
};

// Runs the job on one of the threads that decode, after those that are waiting.
void submit_to_decoders(std::function<void()> job);

}  // namespace sampletrack
