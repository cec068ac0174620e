// Finds a file whose name is given in another Unicode form than it has on disk.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "storage/store.h"

namespace sampletrack {

class Spellings {
 public:
  explicit Spellings(const Store& store) : store_(store) {}

  // The paths on disk that `name` may mean, sorted. It means only itself if it is ASCII, which
  // costs no system call, or if it exists. If nothing fits, the one path given does not exist.
  std::vector<std::string> of(const std::string& name);

  // Every path on disk that is `name` in some form, sorted.
  std::vector<std::string> all_of(const std::string& name);

 private:
  using Entries = std::multimap<std::string, std::string>;  // by their decomposed names

  std::vector<std::string> candidates(std::string_view name);
  const Entries& entries(const std::string& folder);

  const Store& store_;
  std::map<std::string, Entries> folders_;
  std::map<std::string, int64_t> asked_;  // how many names, by folder
};

// With the characters beyond ASCII as byte escapes, so that two forms of a name look different.
std::string spelled_out(std::string_view name);

}  // namespace sampletrack
