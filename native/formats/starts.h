// Numbers the things in some groups, such as the samples in files, running on from group to group.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace sampletrack {

class Starts {
 public:
  // Of one number in a list.
  struct Member {
    int64_t group = 0;
    int64_t within = 0;
    int64_t slot = 0;  // in that list
  };

  explicit Starts(int64_t groups_of_one) : size_(groups_of_one) {}
  // Each group's first number, and then the total.
  explicit Starts(std::vector<int64_t> starts) : size_(starts.back()), starts_(std::move(starts)) {}
  static Starts of_counts(const std::vector<int64_t>& counts);

  int64_t size() const { return size_; }
  bool is_one_each() const { return starts_.empty(); }
  int64_t first(int64_t group) const { return is_one_each() ? group : starts_[group]; }
  int64_t count(int64_t group) const { return first(group + 1) - first(group); }

  // Shuffled numbers would have the processor guess half of a search's branches wrong.
  int64_t group_of(int64_t number) const {
    if (starts_.size() <= 2) return is_one_each() ? number : 0;
    int64_t group = 0;
    for (int64_t left = std::ssize(starts_); left > 1; left -= left / 2) {
      group += left / 2 & -int64_t{starts_[group + left / 2] <= number};
    }
    return group;
  }

  Member member_of(int64_t number, int64_t slot = 0) const {
    const int64_t group = group_of(number);
    return {group, number - first(group), slot};
  }

  // Calls visit(group, its members in the list's order) for each group that has some, in order.
  // It stops at a false.
  template <typename Visit>
  bool for_each_group(std::span<const int64_t> numbers, const Visit& visit) const {
    const std::vector<Member> all = by_group(numbers);
    for (size_t first = 0, last = 0; first < all.size(); first = last) {
      while (last < all.size() && all[last].group == all[first].group) last++;
      if (!visit(all[first].group, std::span(all).subspan(first, last - first))) return false;
    }
    return true;
  }

 private:
  std::vector<Member> by_group(std::span<const int64_t> numbers) const;

  int64_t size_;
  std::vector<int64_t> starts_;
};

}  // namespace sampletrack
