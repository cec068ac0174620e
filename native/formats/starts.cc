#include "formats/starts.h"

#include <algorithm>
#include <numeric>

namespace sampletrack {

Starts Starts::of_counts(const std::vector<int64_t>& counts) {
  std::vector<int64_t> starts{0};
  for (const int64_t count : counts) starts.push_back(starts.back() + count);
  return Starts(std::move(starts));
}

std::vector<Starts::Member> Starts::by_group(std::span<const int64_t> numbers) const {
  std::vector<Member> members(numbers.size());
  for (int64_t slot = 0; slot < std::ssize(numbers); slot++) {
    members[slot] = member_of(numbers[slot], slot);
  }
  if (std::ranges::is_sorted(members, {}, &Member::group)) return members;
  constexpr size_t kMostGroupsEach = 16;  // for counting to be quicker than comparing
  if (is_one_each() || starts_.size() > kMostGroupsEach * members.size()) {
    std::ranges::stable_sort(members, {}, &Member::group);
    return members;
  }
  std::vector<size_t> next(starts_.size() + 1);
  for (const Member& one : members) next[one.group + 1]++;
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Member> sorted(members.size());
  for (const Member& one : members) sorted[next[one.group]++] = one;
  return sorted;
}

}  // namespace sampletrack
