// The implementations of a seam, by name.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace sampletrack {

template <typename Entry>
class Registry {
 public:
  void add(std::string name, Entry entry) {
    const std::scoped_lock lock(mutex_);
    entries_.insert_or_assign(std::move(name), std::move(entry));
  }

  std::optional<Entry> find(std::string_view name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(name);
    return found == entries_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace sampletrack
