#include "core/listing.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "core/discover.h"
#include "core/file_list.h"
#include "core/near_miss.h"
#include "core/pairing.h"
#include "core/pattern.h"
#include "core/spellings.h"
#include "core/unicode.h"

namespace sampletrack {
namespace {

constexpr const char* kPackManifest = "sampletrack-pack.txt";

void require_local(std::string_view path) {
  const size_t scheme = path.find("://");
  if (scheme != std::string_view::npos && path.find('/') == scheme + 1) {
    throw ArgumentError(path, ": ", path.substr(0, scheme + 3), " paths are not supported; copy ",
                        "or mount the data, or use fn.readers.numpy");
  }
  if (path.find('\0') != std::string_view::npos) {
    throw ArgumentError(path, ": a path cannot hold a zero byte");
  }
}

std::string find_root(const DataOptions& options) {
  if (options.files && options.file_list) throw ArgumentError("give files or file_list, not both");
  if (!options.file_root && !options.files && !options.file_list) {
    throw ArgumentError("give file_root, files or file_list to say where the data is");
  }
  if (options.fields && options.fields->empty()) throw ArgumentError("fields is empty");
  require_local(options.file_list.value_or(""));
  require_local(options.file_root.value_or(""));
  if (options.file_root) {
    const std::string& root = *options.file_root;
    std::error_code ignored;
    if (!root.empty() && !std::filesystem::exists(root, ignored)) {
      if (const auto cause = other_kind_at(Folder("."), root)) throw DataError(root, ": ", *cause);
    }
    if (std::filesystem::is_regular_file(root, ignored)) {
      if (const auto cause = other_kind_at(Folder("."), root)) {
        throw ArgumentError("file_root must be a folder, and ", root, " is a file; ", *cause);
      }
      throw ArgumentError("file_root must be a folder, and ", root,
                          " is a file; to read its rows, ",
                          "give its folder and name it in fields=[...]");
    }
    return root.empty() ? "." : root;
  }
  const std::string beside = std::filesystem::path(options.file_list.value_or("")).parent_path();
  return beside.empty() ? "." : beside;
}

std::string read_whole(const Folder& folder, const std::string& name) {
  const File file(folder, name.c_str());
  return file.read_string(0, file.size());
}

std::optional<Names> given_names(const DataOptions& options, const Folder& root,
                                 Spellings& spellings) {
  Names names;
  if (options.files) {
    for (const auto& name : *options.files) {
      if (name.empty()) throw ArgumentError("files[", names.size(), "] is empty");
      require_local(name);
      names.add(name);
    }
    if (names.empty()) throw ArgumentError("files is empty");
    return names;
  }
  if (!options.file_list) return std::nullopt;
  try {
    names = parse_file_list(File(Folder("."), options.file_list->c_str()),
                            [&](const std::string& name) {
                              if (root.stamp(name.c_str())) return true;
                              const std::string other = spellings.of(name)[0];
                              return other != name && root.stamp(other.c_str());
                            });
  } catch (const DataError& error) {
    throw DataError(*options.file_list, ": ", error.what());
  }
  for (int64_t i = 0; i < names.size(); i++) require_local(names[i]);
  return names;
}

void check_pack_manifest(const DataOptions& options, const Listing& listing) {
  if (!listing.root.stamp(kPackManifest)) return;
  std::istringstream lines(read_whole(listing.root, kPackManifest));
  std::string line;
  std::getline(lines, line);
  if (line.substr(0, line.find('\r')) != "sampletrack pack 1") {
    throw DataError(listing.root_path, "/", kPackManifest, " starts with \"", line.substr(0, 40),
                    "\", and this release reads \"sampletrack pack 1\"; upgrade dali_sampletrack");
  }
  if (options.fields || options.files || options.file_list || options.rows) return;
  std::string fields;
  while (std::getline(lines, line))
    fields += concat(fields.empty() ? "\"" : ", \"", line, ".npy\"");
  throw ArgumentError(listing.root_path, " is a packed dataset; read it with fields=[", fields,
                      "]");
}

// A table of shapes belongs to the stack beside it and is not a stack itself.
Names without_shape_tables(const Names& names) {
  std::set<std::string, std::less<>> tables;
  for (int64_t i = 0; i < names.size(); i++) tables.insert(shapes_name(names[i]));
  Names kept;
  for (int64_t i = 0; i < names.size(); i++) {
    if (!tables.contains(names[i])) kept.add(names[i]);
  }
  return kept;
}

bool matches_in_any_form(const std::string& filter, const std::string& path) {
  return matches_filter(filter, path) || matches_filter(filter, spelled_like(path, filter));
}

// Taking the `missed` files would change the dataset's fingerprint, so they are only pointed out.
void warn_of_other_forms(const Listing& listing, const Names& taken, const Names& missed) {
  if (missed.empty()) return;
  std::map<std::string, const char*> twins;
  for (int64_t i = 0; i < taken.size(); i++) twins.emplace(decomposed(taken[i]), taken[i]);
  std::set<std::string_view> lost;
  for (int64_t i = 0; i < missed.size(); i++) {
    // A link may give one file both forms of its name.
    const auto twin = twins.find(decomposed(missed[i]));
    if (twin == twins.end() || listing.root.stamp(twin->second) != listing.root.stamp(missed[i])) {
      lost.insert(missed[i]);
    }
  }
  if (lost.empty()) return;
  warn(concat(listing.root_path, ": ", lost.size(), " file(s), such as ", *lost.begin(),
              ", are left out because their names are in another Unicode form than the pattern; ",
              "rename the files to one form, or list them in files=[...]"));
}

Names find_by_filter(const DataOptions& options, const Listing& listing) {
  const std::string filter = options.file_filter.value_or("*.npy");
  const auto loosely = [&](const std::string& path) { return matches_in_any_form(filter, path); };
  std::string archive;
  Names missed;
  Names names = discover(listing.root, listing.root_path, [&](const std::string& path) {
    if (archive.empty() && path.ends_with(".npz")) archive = path;
    if (matches_filter(filter, path)) return true;
    if (!is_ascii(filter) && loosely(path)) missed.add(path);
    return false;
  });
  if (names.empty() && !missed.empty()) {
    return discover(listing.root, listing.root_path, loosely, {.warns = false});
  }
  warn_of_other_forms(listing, names, missed);
  if (names.empty()) {
    throw DataError(
        listing.root_path, ": no files match \"", filter, "\" in this folder or below it",
        archive.empty() ? hint_for_folder(listing.root, listing.root_path)
                        : concat("; to read archives such as ", archive,
                                 ", pass file_filter=\"*.npz\" (--file-filter) or fields"));
  }
  return names;
}

// Rows go with files by position, and whoever wrote 2.npy before 10.npy wrote the rows that way.
void warn_of_unpadded_numbers(const Names& names) {
  const auto without_digits = [](std::string name) {
    std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
    return name;
  };
  for (int64_t i = 1; i < names.size(); i++) {
    if (std::strlen(names[i - 1]) <= std::strlen(names[i])) continue;
    if (without_digits(names[i - 1]) != without_digits(names[i])) continue;
    return warn(
        concat(names[i - 1], " sorts before ", names[i], ", and the rows of the other fields go ",
               "with the files in that order. If the rows are in another, pad the numbers with ",
               "zeros or pass files=[...], which also silences this."));
  }
}

// Where the patterns' files come from.
struct Search {
  const DataOptions& options;
  const Listing& listing;
  const std::optional<Names>& given;
  const std::set<std::string, std::less<>>& claimed;  // by the fields that name one file
  Spellings& spellings;

  bool wants(const std::vector<FieldSpec>& patterns, const std::string& path) const {
    const auto matches = [&path](const FieldSpec& spec) { return spec.key(path).has_value(); };
    const auto passes = patterns[0].any_form ? matches_in_any_form : matches_filter;
    return !claimed.contains(path) && std::ranges::any_of(patterns, matches) &&
           (!options.file_filter || passes(*options.file_filter, path));
  }

  Names find(const std::vector<FieldSpec>& patterns, const NameFilter& wanted) const {
    // The walk for any form is the second.
    const WalkOptions walk{.warns = !patterns[0].any_form};
    Names names = given ? *given : discover(listing.root, listing.root_path, wanted, walk);
    if (given) add_unlisted_partners(patterns, listing.root, spellings, names);
    return options.rows ? without_shape_tables(names) : names;
  }
};

// Names that pair byte for byte keep their meaning, even if two of them differ only in form.
std::vector<Names> pair_in_any_form(const Search& search, const std::vector<FieldSpec>& patterns,
                                    Problems& problems) {
  std::vector<FieldSpec> any_form = patterns;
  for (auto& pattern : any_form) pattern.any_form = true;
  const auto loosely = [&](const std::string& path) { return search.wants(any_form, path); };
  const auto is_plain = [](const FieldSpec& spec) { return is_ascii(spec.path); };
  const bool plain =
      std::ranges::all_of(patterns, is_plain) && is_ascii(search.options.file_filter.value_or(""));
  Names missed;
  const Names names = search.find(patterns, [&](const std::string& path) {
    if (search.wants(patterns, path)) return true;
    if (!plain && loosely(path)) missed.add(path);
    return false;
  });
  if (plain && is_ascii(names.text())) return pair_files(patterns, names, search.listing, problems);
  TrialPairing exact(patterns, names);
  if (exact.problems == 0) {
    warn_of_other_forms(search.listing, names, missed);
    return std::move(exact.columns);
  }
  const Names others = search.find(any_form, loosely);
  if (exact.columns[0].empty() || TrialPairing(any_form, others).problems <= exact.problems) {
    return pair_files(any_form, others, search.listing, problems);
  }
  return pair_files(patterns, names, search.listing, problems);
}

void find_on_disk(FieldFiles& field, Spellings& spellings, Problems& problems) {
  if (is_ascii(field.names.text())) return;
  Names on_disk;
  for (int64_t i = 0; i < field.names.size(); i++) {
    const std::vector<std::string> paths = spellings.of(field.names[i]);
    if (paths.size() > 1) {
      problems.report(DataError(field.names[i], ": no file has exactly this name, and ",
                                spelled_out(paths[0]), " and ", spelled_out(paths[1]),
                                " both have it in another Unicode form; rename one of them"));
    }
    on_disk.add(paths[0]);
  }
  field.given = std::exchange(field.names, std::move(on_disk));
}

std::vector<FieldFiles> list_fields(const DataOptions& options, const Listing& listing,
                                    const std::optional<Names>& given, Spellings& spellings,
                                    Problems& problems) {
  std::vector<FieldSpec> specs;
  std::vector<FieldSpec> patterns;
  std::set<std::string, std::less<>> claimed;
  for (const auto& entry : options.fields.value_or(std::vector<std::string>())) {
    require_local(entry);
    const FieldSpec& spec = specs.emplace_back(entry);
    if (spec.is_pattern()) {
      patterns.push_back(spec);
    } else {
      for (const auto& path : spellings.of(spec.path)) claimed.insert({path, shapes_name(path)});
    }
  }
  if (given && patterns.empty()) {
    throw ArgumentError("files and file_list choose among the files that a pattern matches, and ",
                        "fields has no entry with a *");
  }
  std::vector<Names> columns;
  if (!patterns.empty()) {
    columns = pair_in_any_form({options, listing, given, claimed, spellings}, patterns, problems);
    if (!given && !claimed.empty()) warn_of_unpadded_numbers(columns[0]);
  }
  std::vector<FieldFiles> fields;
  auto column = columns.begin();
  for (const auto& spec : specs) {
    FieldFiles& field = fields.emplace_back();
    field.entry = spec.text;
    field.member = spec.member;
    field.paired = spec.is_pattern();
    field.stacked = options.rows || !spec.is_pattern();
    if (spec.is_pattern()) {
      field.names = std::move(*column++);
    } else {
      field.names.add(spec.path);
    }
    if (given || !spec.is_pattern()) find_on_disk(field, spellings, problems);
  }
  return fields;
}

}  // namespace

Listing::Listing(const DataOptions& options, Problems& problems)
    : root_path(find_root(options)), root(root_path) {
  check_pack_manifest(options, *this);
  Spellings spellings(root);
  std::optional<Names> given = given_names(options, root, spellings);
  if (options.fields) {
    fields = list_fields(options, *this, given, spellings, problems);
    return;
  }
  FieldFiles& field = fields.emplace_back();
  field.stacked = options.rows;
  field.names = given ? std::move(*given) : find_by_filter(options, *this);
  if (options.rows) field.names = without_shape_tables(field.names);
  if (given) find_on_disk(field, spellings, problems);
}

}  // namespace sampletrack
