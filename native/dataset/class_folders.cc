#include "dataset/class_folders.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/paths.h"
#include "base/unicode.h"
#include "storage/overlap.h"

namespace sampletrack {
namespace {

bool is_folder(const Store& store, const std::string& parent, const FolderEntry& entry) {
  if (entry.kind != FolderEntry::Kind::kLinkOrUnknown) {
    return entry.kind == FolderEntry::Kind::kFolder;
  }
  return store.has(concat(parent, entry.name, "/."));
}

std::vector<FolderEntry> sorted_entries(const Store& store, const std::string& folder) {
  std::vector<FolderEntry> entries = store.entries(folder);
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

// Things of one kind that are worth one warning.
struct Oddity {
  int64_t count = 0;
  std::string first;

  void add(const std::string& name) {
    if (count++ == 0) first = name;
  }

  void report(const Store& store, std::string_view what, std::string_view consequence) const {
    if (count == 0) return;
    warn(concat(store.location(), ": ", count, " ", what, ", such as ", first, ", ", consequence));
  }
};

class ClassWalk {
 public:
  ClassWalk(const Store& store, const FolderFilters& filters, Names& names)
      : store_(store),
        patterns_(filters.files.value_or(NameFilters::usual())),
        files_(patterns_, filters.case_sensitive),
        folders_(filters.folders.value_or(std::vector<std::string>{"*"}), filters.case_sensitive),
        names_(names) {}

  Labels run() {
    std::vector<std::string> classes;
    for (const FolderEntry& entry : sorted_entries(store_, "")) {
      allow_interrupt();
      if (is_folder(store_, "", entry)) {
        if (folders_.match(entry.name)) classes.push_back(entry.name);
      } else if (files_.match(entry.name)) {
        outside_.add(entry.name);
      } else if (entry.kind != FolderEntry::Kind::kFile && folders_.match(entry.name) &&
                 !store_.version(entry.name.c_str())) {
        throw DataError(store_.location(), ": ", entry.name, " is a broken link; if it stood for ",
                        "a class's folder, the later classes would get other numbers");
      }
    }
    for_each_overlapped(
        std::ssize(classes), [&](int64_t i) { return sorted_entries(store_, classes[i] + "/"); },
        [&](int64_t i, const auto& entries) { add_class(classes[i], entries); });
    if (names_.empty()) explain_no_files();
    outside_.report(store_, "file(s)", "are in no class's folder, and are not read");
    nested_.report(store_, "folder(s)", "are inside a class's folder, and are not read");
    unmatched_.report(store_, "file(s)", "do not match file_filters, and are not read");
    hidden_.report(store_, "hidden file(s) or folder(s)",
                   "count as samples or classes, as in fn.readers.file; delete them, or pass "
                   "filters that start with [!.]");
    return std::move(labels_);
  }

 private:
  void add_class(const std::string& name, const std::vector<FolderEntry>& entries) {
    if (name.starts_with('.')) hidden_.add(name);
    const std::string folder = name + "/";
    std::string path;
    for (const FolderEntry& entry : entries) {
      path.assign(folder).append(entry.name);
      const bool hidden = entry.name.starts_with('.');
      if (entry.kind == FolderEntry::Kind::kFolder) {
        if (!hidden) nested_.add(path);
      } else if (files_.match(entry.name)) {
        if (hidden) hidden_.add(path);
        names_.add(path);
        labels_.values.push_back(std::ssize(labels_.classes));
      } else if (!hidden) {
        if (first_other_.empty()) first_other_ = path;
        if (is_default_ && undecodable_.match(entry.name)) unmatched_.add(path);
      }
    }
    labels_.classes.push_back(name);
  }

  [[noreturn]] void explain_no_files() const {
    std::string hint;
    if (outside_.count > 0) {
      hint = concat("; files such as ", outside_.first, " lie in the root itself, so give their ",
                    "labels with file_list=, or with files= and labels=");
    } else if (nested_.count > 0) {
      hint = concat("; if ", nested_.first, " is a class, make the folder that holds it the root");
    } else if (!first_other_.empty()) {
      hint = concat("; for files such as ", first_other_, ", pass file_filters=");
    }
    throw DataError(store_.location(), ": none of its ", labels_.classes.size(),
                    " class folder(s) ", "holds a file that matches ", quoted_list(patterns_, 3),
                    hint);
  }

  const Store& store_;
  std::vector<std::string> patterns_;
  bool is_default_ = patterns_ == NameFilters::usual();
  NameFilters files_;
  NameFilters folders_;
  // Pictures and recordings that the usual filters leave out. Other files are taken for notes.
  NameFilters undecodable_{{"*.heic", "*.heif", "*.avif", "*.gif", "*.jfif", "*.mp3", "*.m4a"},
                           false};
  Names& names_;
  Labels labels_;
  Oddity outside_, nested_, unmatched_, hidden_;
  std::string first_other_;
};

}  // namespace

NameFilters::NameFilters(std::vector<std::string> patterns, bool case_sensitive)
    : case_sensitive_(case_sensitive) {
  for (std::string& pattern : patterns) {
    const bool is_ending = pattern.starts_with('*') && is_ascii(pattern) &&
                           pattern.find_first_of("*?[\\", 1) == std::string::npos;
    if (is_ending) {
      endings_.push_back(case_sensitive ? pattern.substr(1) : lowered(pattern.substr(1)));
    } else {
      others_.push_back(std::move(pattern));
    }
  }
}

std::vector<std::string> NameFilters::usual() {
  return {"*.jpg", "*.jpeg", "*.png", "*.bmp",  "*.tif",  "*.tiff", "*.pnm", "*.ppm",
          "*.pgm", "*.pbm",  "*.jp2", "*.webp", "*.flac", "*.ogg",  "*.wav"};
}

bool NameFilters::match(std::string_view name) const {
  const auto same = [this](char a, char b) { return (case_sensitive_ ? a : lower(a)) == b; };
  const auto ends_with = [&](const std::string& ending) {
    return name.size() >= ending.size() &&
           std::ranges::equal(name.substr(name.size() - ending.size()), ending, same);
  };
  const auto fits = [&](const std::string& pattern) {
    const int flags = case_sensitive_ ? 0 : FNM_CASEFOLD;
    return ::fnmatch(pattern.c_str(), std::string(name).c_str(), flags) == 0;
  };
  return std::ranges::any_of(endings_, ends_with) || std::ranges::any_of(others_, fits);
}

Labels list_class_folders(const Store& store, const FolderFilters& filters, Names& names) {
  return ClassWalk(store, filters, names).run();
}

Labels labels_from_folders(const Store& store, const FieldFiles& files) {
  std::string parent(files.shared_folder());
  const auto class_of = [&](int64_t file) {
    const std::string_view below = without_dot_slash(files.label(file)).substr(parent.size());
    return below.substr(0, below.find('/') == std::string_view::npos ? 0 : below.find('/'));
  };
  const int64_t count = files.names.size();
  int64_t unsorted = 0;
  for (int64_t file = 0; file < count; file++) unsorted += int64_t{class_of(file).empty()};
  // If they all lie in one folder, that is their class.
  if (unsorted == count && !parent.empty()) {
    parent.resize(base_of(std::string_view(parent).substr(0, parent.size() - 1)));
  }

  std::map<std::string, std::string> on_disk;  // by their decomposed names
  for (const FolderEntry& entry : store.entries(parent)) {
    if (entry.name.starts_with('.') || !is_folder(store, parent, entry)) continue;
    on_disk.emplace(decomposed(entry.name), entry.name);
  }
  std::map<std::string, std::string, std::less<>> spelled;  // as on disk, by the spelling given
  std::map<std::string, int64_t> numbers;
  for (const auto& entry : on_disk) numbers[entry.second];
  for (int64_t file = 0; file < count; file++) {
    const std::string_view name = class_of(file);
    if (name.empty()) {
      throw DataError(files.label(file), ": it is in no class's folder, so labels=\"folder\" has ",
                      "no label for it");
    }
    if (spelled.contains(name)) continue;
    const auto found = on_disk.find(decomposed(name));
    const bool as_given = found == on_disk.end() || store.has(concat(parent, name));
    numbers[spelled[std::string(name)] = as_given ? std::string(name) : found->second];
  }
  Labels labels;
  for (auto& [name, number] : numbers) {
    number = std::ssize(labels.classes);
    labels.classes.push_back(name);
  }
  labels.values.reserve(count);
  for (int64_t file = 0; file < count; file++) {
    labels.values.push_back(numbers[spelled.find(class_of(file))->second]);
  }
  return labels;
}

}  // namespace sampletrack
