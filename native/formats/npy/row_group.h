// Consecutive rows of a Fortran-order stack that is too large to hold, read together.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "formats/npy/stack_layout.h"

namespace sampletrack {

// Such a row is strewn over the whole stack, and reading it with its neighbours costs little more
// than reading it alone. The group grows while rows are asked for in order.
class RowGroup {
 public:
  using Opener = std::function<std::shared_ptr<const Source>()>;

  struct Row {
    View view;
    std::shared_ptr<const Source> bytes;
  };

  explicit RowGroup(int64_t most_bytes) : most_bytes_(most_bytes) {}

  // Empty if the row is best read by itself. `open` gives the bytes that `layout` describes.
  std::optional<Row> find(const std::shared_ptr<const StackLayout>& layout, int64_t row,
                          const Opener& open);

 private:
  void fill(const Source& source, int64_t first, int64_t count);

  int64_t most_bytes_;
  std::mutex mutex_;
  std::shared_ptr<const StackLayout> layout_;
  int64_t first_ = 0;
  int64_t count_ = 0;
  View view_;
  std::shared_ptr<const Source> bytes_;  // null when the last row was read by itself
};

}  // namespace sampletrack
