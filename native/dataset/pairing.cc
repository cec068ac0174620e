#include "dataset/pairing.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/unicode.h"
#include "dataset/near_miss.h"
#include "storage/overlap.h"

namespace sampletrack {
namespace {

constexpr int64_t kAbsent = -1;

// For each key, the position in `names` of each pattern's file.
class Groups {
 public:
  Groups(const std::vector<FieldSpec>& patterns, const Names& names, Problems& problems)
      : patterns_(patterns), names_(names), problems_(problems) {
    for (int64_t i = 0; i < names.size(); i++) add(i);
  }

  bool is_used(size_t pattern) const {
    for (size_t at = pattern; at < members_.size(); at += patterns_.size()) {
      if (members_[at] != kAbsent) return true;
    }
    return false;
  }

  void report_unpaired() const {
    for (size_t group = 0; group < members_.size(); group += patterns_.size()) {
      const auto row = members(group);
      const auto absent = std::ranges::find(row, kAbsent);
      if (absent == row.end()) continue;
      const auto present = std::ranges::find_if(row, [](int64_t i) { return i != kAbsent; });
      const FieldSpec& missing = patterns_[absent - row.begin()];
      const std::string key = patterns_[present - row.begin()].key(names_[*present]).value_or("");
      problems_.report(DataError(names_[*present], ": it has no partner for the field \"",
                                 missing.text, "\"; expected ", missing.name_for(key)));
    }
  }

  std::vector<Names> columns() const {
    std::vector<Names> columns(patterns_.size());
    for (const size_t group : order_) {
      const auto row = members(group);
      if (std::ranges::count(row, kAbsent) > 0) continue;
      for (size_t p = 0; p < row.size(); p++) columns[p].add(names_[row[p]]);
    }
    return columns;
  }

 private:
  std::span<const int64_t> members(size_t group) const {
    return std::span(members_).subspan(group, patterns_.size());
  }

  void add(int64_t index) {
    std::vector<std::optional<std::string>> keys;
    size_t longest = 0;
    for (const auto& pattern : patterns_) {
      if (keys.emplace_back(pattern.key(names_[index]))) {
        longest = std::max(longest, pattern.path.size());
      }
    }
    if (longest == 0) problems_.report(DataError(names_[index], ": it matches no entry of fields"));
    for (size_t p = 0; p < keys.size(); p++) {
      auto& key = keys[p];
      if (!key || patterns_[p].path.size() != longest) continue;
      const auto [found, added] = groups_.try_emplace(std::move(*key), members_.size());
      if (added) members_.resize(members_.size() + patterns_.size(), kAbsent);
      int64_t& member = members_[found->second + p];
      if (member != kAbsent && std::strcmp(names_[member], names_[index]) != 0) {
        problems_.report(DataError(names_[index], ": both it and ", names_[member],
                                   " are the same sample of \"", patterns_[p].text, "\"",
                                   decomposed(names_[index]) == decomposed(names_[member])
                                       ? "; their names differ only in Unicode form, so rename one"
                                       : ""));
        continue;
      }
      member = index;
      if (p == 0) order_.push_back(found->second);
    }
  }

  const std::vector<FieldSpec>& patterns_;
  const Names& names_;
  Problems& problems_;
  std::unordered_map<std::string, size_t> groups_;
  std::vector<int64_t> members_;
  std::vector<size_t> order_;
};

}  // namespace

void add_unlisted_partners(const std::vector<FieldSpec>& patterns, const Store& store,
                           Spellings& spellings, Names& names) {
  const int64_t listed = names.size();
  const auto is_listed = [&](const FieldSpec& pattern) {
    for (int64_t i = 0; i < listed; i++) {
      if (pattern.key(names[i])) return true;
    }
    return false;
  };
  const auto lead = std::ranges::find_if(patterns, is_listed);
  if (lead == patterns.end()) return;
  const FieldSpec exact_lead(lead->text);
  std::set<std::string> done;
  for (const auto& pattern : patterns) {
    if (is_listed(pattern) || !done.insert(pattern.path).second) continue;
    Names exact;
    for (int64_t i = 0; i < listed; i++) {
      const auto key = lead->key(names[i]);
      if (!key) continue;
      // Its name enters the fingerprint, so it is spelled like the listed one and not as on disk.
      const std::string partner = pattern.name_for(exact_lead.key(names[i]).value_or(*key));
      if (!pattern.any_form) {
        exact.add(partner);
        continue;
      }
      // If several files fit, pairing must see them and refuse.
      const std::vector<std::string> paths = spellings.all_of(partner);
      for (const auto& path : paths) names.add(paths.size() == 1 ? partner : path);
    }
    for_each_overlapped(
        exact.size(), [&](int64_t i) { return store.has(exact[i]); },
        [&](int64_t i, bool found) {
          if (found) names.add(exact[i]);
        });
  }
}

TrialPairing::TrialPairing(const std::vector<FieldSpec>& patterns, const Names& names) {
  Problems found(true);
  const Groups groups(patterns, names, found);
  groups.report_unpaired();
  columns = groups.columns();
  problems = found.found().size();
  for (size_t p = 0; p < patterns.size(); p++) problems += size_t{!groups.is_used(p)};
}

std::vector<Names> pair_files(const std::vector<FieldSpec>& patterns, const Names& names,
                              const Store& store, Problems& problems) {
  const Groups groups(patterns, names, problems);
  for (size_t p = 0; p < patterns.size(); p++) {
    if (groups.is_used(p)) continue;
    std::string hint = hint_for_pattern(store, patterns[p]);
    if (hint.empty() && names.empty()) hint = hint_for_folder(store);
    problems.report(
        DataError(store.location(), ": no files match the field \"", patterns[p].text, "\"",
                  names.empty() ? "" : concat(", so ", names[0], " has no partner"), hint));
  }
  groups.report_unpaired();
  return groups.columns();
}

}  // namespace sampletrack
