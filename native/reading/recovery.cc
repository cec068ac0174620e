#include "reading/recovery.h"

#include <algorithm>
#include <utility>

namespace sampletrack {

Recovery::Recovery(const Dataset& dataset, Batch& batch, bool mask_errors)
    : dataset_(dataset),
      batch_(batch),
      mask_errors_(mask_errors),
      slots_(batch.step.indices.size()) {}

void Recovery::fail(int64_t slot, size_t field, const DataError& error) {
  slots_[slot].fault = {field, batch_.step.indices[slot], error.what()};
}

bool Recovery::any_failing() const {
  return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.fault.has_value(); });
}

void Recovery::run(const std::function<void()>& attempt, const Replace& replace) {
  for (attempt(); any_failing(); attempt()) settle(replace);
}

void Recovery::settle(const Replace& replace) {
  std::vector<int64_t> lost;
  std::optional<DataError> first;
  for (int64_t i = 0; i < std::ssize(slots_); i++) {
    Slot& slot = slots_[i];
    auto fault = std::exchange(slot.fault, std::nullopt);
    slot.due = fault.has_value();
    if (!fault || ++slot.failures < kMaxAttempts) continue;
    if (!first) first = dataset_.field(fault->field).blame(fault->index, fault->cause);
    if (!mask_errors_) throw DataError(first->what());
    // Padding repeats a sample, which is reported once.
    if (std::exchange(batch_.step.valid[i], 0) != 0) batch_.masked.push_back(std::move(*fault));
    slot.failures = 0;
    lost.push_back(i);
  }
  if (first && replace) replace(lost, *first);
}

}  // namespace sampletrack
