#include "formats/npy/row_group.h"

#include <algorithm>

#include "array/gather.h"

namespace sampletrack {

std::optional<RowGroup::Row> RowGroup::find(const std::shared_ptr<const StackLayout>& layout,
                                            int64_t row, const Opener& open) {
  constexpr int64_t kGrowth = 16;
  const std::scoped_lock lock(mutex_);
  if (layout != layout_ || !bytes_ || row < first_ || row >= first_ + count_) {
    const bool follows = layout == layout_ && row == first_ + count_;
    const int64_t fits = most_bytes_ / (layout->whole().bytes() / layout->rows());
    const int64_t count = follows ? std::min({count_ * kGrowth, fits, layout->rows() - row}) : 1;
    layout_ = layout;
    first_ = row;
    count_ = 1;
    bytes_ = nullptr;
    if (count <= 1) return std::nullopt;
    fill(*open(), row, count);
  }
  return Row{view_.row(row - first_), bytes_};
}

void RowGroup::fill(const Source& source, int64_t first, int64_t count) {
  const View& whole = layout_->whole();
  Box box = Box::whole(whole.shape);
  box.start[0] = first;
  box.shape[0] = count;
  view_ = {whole.dtype, false, box.shape, c_strides(box.shape, whole.dtype.size), 0};
  auto bytes = std::make_unique_for_overwrite<std::byte[]>(view_.bytes());
  gather(source, whole, box, 0, bytes.get());
  bytes_ = std::make_shared<MemorySource>(std::move(bytes), view_.bytes());
  count_ = count;
}

}  // namespace sampletrack
