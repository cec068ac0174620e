#include "dataset/only_kind.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/paths.h"

namespace sampletrack {
namespace {

bool lies_beside_data(std::string_view path) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {".txt",    ".md",      ".json",     ".jsonl",     ".yaml",       ".yml", ".toml",
       ".csv",    ".csv.gz",  ".tsv",      ".log",       ".py",         ".pyc", ".sh",
       ".ipynb",  ".pkl",     ".idx",      ".index",     ".hdr",        ".mhd", ".nhdr",
       "/readme", "/license", "/_success", "/thumbs.db", "/desktop.ini"});
  const std::string name = "/" + lowered(path);
  return std::ranges::any_of(kEndings, [&name](auto ending) { return name.ends_with(ending); });
}

}  // namespace

Names find_only_kind(const Store& store, const NameFilter& wanted) {
  std::set<std::string> kinds;
  std::set<std::string> others;
  Names names = store.list(
      [&](const std::string& path) {
        if (!wanted(path)) return false;
        const bool is_data = !lies_beside_data(path);
        (is_data ? kinds : others).insert("*" + lowered(extension_of(path)));
        return is_data;
      },
      {});
  if (kinds.size() == 1) return names;
  if (kinds.empty() && others.empty()) {
    throw DataError(store.location(), ": there are no files in this folder or below it");
  }
  throw DataError(store.location(), ": its files are ", quoted_list(kinds.empty() ? others : kinds),
                  "; say which hold the data with file_filter (--file-filter), files or fields");
}

}  // namespace sampletrack
