#include "order/selection.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "order/permutation.h"

namespace sampletrack {

void ShuffledOrder::look_up(int64_t epoch, std::span<int64_t> positions) const {
  Permutation(length(), seed_, epoch).apply(positions);
}

void SubsetOrder::look_up(int64_t epoch, std::span<int64_t> positions) const {
  order_->look_up(epoch, positions);
  for (int64_t& position : positions) position = (*subset_)[position];
}

DrawnOrder::DrawnOrder(int64_t size, std::vector<int64_t> indices) : indices_(std::move(indices)) {
  const auto outside = [size](int64_t index) { return index < 0 || index >= size; };
  if (indices_.empty() || std::ranges::any_of(indices_, outside)) {
    throw ArgumentError("an order needs at least one index, and all of them in [0, ", size, ")");
  }
}

void DrawnOrder::look_up(int64_t /*epoch*/, std::span<int64_t> positions) const {
  for (int64_t& position : positions) position = indices_[position];
}

bool DrawnOrder::contains(int64_t index) const {
  return std::ranges::find(indices_, index) != indices_.end();
}

}  // namespace sampletrack
