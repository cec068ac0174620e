// One step's samples, as the reading layer hands them to either backend.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/buffer_pool.h"
#include "formats/sample.h"
#include "order/schedule.h"

namespace sampletrack {

// A sample that is located but not read, so that it can go straight to the GPU.
struct Deferred {
  int64_t slot;
  int64_t offset;  // in the dense output
  Sample sample;
};

struct Column {
  DType dtype;
  size_t rank = 0;
  std::vector<int64_t> shapes;  // `rank` extents for each slot
  int64_t bytes = 0;            // of the dense output
  Buffer host;                  // the samples that are not deferred, end to end
  std::vector<Deferred> deferred;
  std::shared_ptr<void> landed = nullptr;  // where the reader's last stage has put it all
  int64_t pitch = 0;  // between the samples' starts in `host`, while they await padding

  int64_t host_bytes() const {
    int64_t count = bytes;
    for (const Deferred& unread : deferred) count -= unread.sample.output_bytes();
    return count;
  }
};

struct Masked {
  size_t field;
  int64_t index;
  std::string cause;
};

// How many batches of a field each path has served. Falling back is correct, and so shows only
// here.
struct PathCounts {
  int64_t fast = 0;
  int64_t general = 0;
  int64_t prefetched = 0;  // of either path: no read was waited for before all were started
};

// The shapes that a field's samples had before they were padded.
struct OwnShapes {
  size_t field;
  std::vector<int64_t> shapes;
};

// What the iterator is told of a batch, beside its outputs.
struct KeptStep {
  Step step;
  std::vector<OwnShapes> own_shapes;
};

struct Batch {
  Step step;
  std::vector<Column> columns;
  std::vector<Masked> masked;
  std::vector<PathCounts> paths;           // of this batch alone, by field
  std::vector<int64_t> patch_starts = {};  // slot after slot, if patches are cut
  std::vector<float> randoms = {};         // likewise
  std::vector<OwnShapes> own_shapes = {};
};

}  // namespace sampletrack
