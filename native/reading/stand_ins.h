// Finds readable samples to take the places of one batch's masked ones.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_set>

#include "dataset/dataset.h"
#include "order/schedule.h"

namespace sampletrack {

class StandIns {
 public:
  StandIns(const Dataset& dataset, const Schedule& schedule)
      : dataset_(dataset), schedule_(schedule) {}

  void rule_out(int64_t index) { unreadable_.insert(index); }

  // Another sample of the batch if one is left, and otherwise one from elsewhere in the epoch's
  // order. The rest of the dataset may be held out. If there is none, the error quotes `lost`.
  int64_t find(std::span<const int64_t> batch, const DataError& lost);

 private:
  bool can_locate(int64_t index) const;

  const Dataset& dataset_;
  const Schedule& schedule_;
  std::unordered_set<int64_t> unreadable_;
  int64_t attempt_ = 0;  // the schedule's stand-ins before this one are unreadable
};

}  // namespace sampletrack
