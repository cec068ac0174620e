// An endless sequence of groups that take turns in proportion to their weights. After any number of
// turns each has had its share, rounded down or up, so any run holds it to within two. It is a
// released promise, pinned by golden vectors. docs/stored-formats.md has the method.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "order/draws.h"

namespace sampletrack {

// It keeps its place, so that the turns just ahead are cheap. One thread at a time may use it.
class Turns {
 public:
  struct Turn {
    size_t group = 0;
    Wide number = 0;  // of the group's turns before it
  };

  // The weights are positive, and their sum is at most 2^60.
  Turns(std::vector<int64_t> weights, int64_t seed);

  // The turns that a group has had: those below `next`, less the few that were moved later.
  struct Had {
    Wide next = 0;
    std::vector<Wide> owed = {};
  };

  Turn at(Wide time);
  std::vector<Had> had_before(Wide time);

 private:
  static constexpr int64_t kBlockTurns = 128;

  // A group's next turn, which must come in [release, deadline).
  struct Job {
    Turn turn;
    Wide release = 0;
    Wide deadline = 0;
    uint64_t tie = 0;
  };

  static bool is_less_urgent(const Job& a, const Job& b);
  static bool is_released_later(const Job& a, const Job& b) { return a.release > b.release; }

  Job job(size_t group, Wide number) const;
  void start_at(Wide time);
  Job take_next();
  void fill_block(Wide first);
  void loosen_block(Wide first);

  std::vector<int64_t> weights_;
  uint64_t total_ = 0;
  uint64_t seed_;
  uint64_t longest_wait_ = 0;

  Wide now_ = 0;
  std::vector<Job> ready_;              // a heap, by deadline
  std::vector<Job> waiting_;            // a heap, by release
  std::array<Job, kBlockTurns> block_;  // those before `now_`
};

}  // namespace sampletrack
