#include "dataset/listing.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "base/unicode.h"
#include "dataset/file_list.h"
#include "dataset/near_miss.h"
#include "dataset/pairing.h"
#include "dataset/pattern.h"
#include "dataset/spellings.h"
#include "formats/npy/stack_layout.h"
#include "formats/other_kind.h"
#include "storage/locations.h"

namespace sampletrack {
namespace {

Names read_file_list(const std::string& location, const Store& store, Spellings& spellings) {
  const auto exists = [&](const std::string& name) {
    if (store.version(name.c_str())) return true;
    const std::string other = spellings.of(name)[0];
    return other != name && store.version(other.c_str());
  };
  try {
    const StoredAt list(location);
    Names names = parse_file_list(*open_file(*list.store, list.name.c_str()), exists);
    for (int64_t i = 0; i < names.size(); i++) require_name(names[i]);
    return names;
  } catch (const DataError& error) {
    throw DataError(location, ": ", error.what());
  }
}

std::optional<Names> given_names(const DatasetSpec& spec, const Store& store,
                                 Spellings& spellings) {
  if (spec.file_list) return read_file_list(*spec.file_list, store, spellings);
  if (!spec.files) return std::nullopt;
  Names names;
  for (const auto& name : *spec.files) names.add(name);
  return names;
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
void warn_of_other_forms(const Store& store, const Names& taken, const Names& missed) {
  if (missed.empty()) return;
  std::map<std::string, const char*> twins;
  for (int64_t i = 0; i < taken.size(); i++) twins.emplace(decomposed(taken[i]), taken[i]);
  std::set<std::string_view> lost;
  for (int64_t i = 0; i < missed.size(); i++) {
    // A link may give one file both forms of its name.
    const auto twin = twins.find(decomposed(missed[i]));
    if (twin == twins.end() || store.version(twin->second) != store.version(missed[i])) {
      lost.insert(missed[i]);
    }
  }
  if (lost.empty()) return;
  warn(concat(store.location(), ": ", lost.size(), " file(s), such as ", *lost.begin(),
              ", are left out because their names are in another Unicode form than the pattern; ",
              "rename the files to one form, or list them in files=[...]"));
}

Names find_by_filter(const std::string& filter, const Store& store) {
  const auto loosely = [&](const std::string& path) { return matches_in_any_form(filter, path); };
  std::string archive;
  Names missed;
  const auto wanted = [&](const std::string& path) {
    if (archive.empty() && path.ends_with(".npz")) archive = path;
    if (matches_filter(filter, path)) return true;
    if (!is_ascii(filter) && loosely(path)) missed.add(path);
    return false;
  };
  Names names = store.list(wanted, {});
  if (names.empty() && !missed.empty()) {
    return store.list(loosely, {.warns = false});
  }
  warn_of_other_forms(store, names, missed);
  if (names.empty()) {
    throw DataError(
        store.location(), ": no files match \"", filter, "\" in this folder or below it",
        archive.empty() ? hint_for_folder(store)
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
  const DatasetSpec& dataset;
  const Store& store;
  const std::optional<Names>& given;
  const std::set<std::string, std::less<>>& claimed;  // by the fields that name one file
  Spellings& spellings;

  bool wants(const std::vector<FieldSpec>& patterns, const std::string& path) const {
    const auto matches = [&path](const FieldSpec& spec) { return spec.key(path).has_value(); };
    const auto passes = patterns[0].any_form ? matches_in_any_form : matches_filter;
    return !claimed.contains(path) && std::ranges::any_of(patterns, matches) &&
           (!dataset.file_filter || passes(*dataset.file_filter, path));
  }

  Names find(const std::vector<FieldSpec>& patterns, const NameFilter& wanted) const {
    // The listing for any form is the second.
    const ListOptions listing{.warns = !patterns[0].any_form};
    Names names = given ? *given : store.list(wanted, listing);
    if (given) add_unlisted_partners(patterns, store, spellings, names);
    return dataset.rows ? without_shape_tables(names) : names;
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
      std::ranges::all_of(patterns, is_plain) && is_ascii(search.dataset.file_filter.value_or(""));
  Names missed;
  const Names names = search.find(patterns, [&](const std::string& path) {
    if (search.wants(patterns, path)) return true;
    if (!plain && loosely(path)) missed.add(path);
    return false;
  });
  if (plain && is_ascii(names.text())) return pair_files(patterns, names, search.store, problems);
  TrialPairing exact(patterns, names);
  if (exact.problems == 0) {
    warn_of_other_forms(search.store, names, missed);
    return std::move(exact.columns);
  }
  const Names others = search.find(any_form, loosely);
  if (exact.columns[0].empty() || TrialPairing(any_form, others).problems <= exact.problems) {
    return pair_files(any_form, others, search.store, problems);
  }
  return pair_files(patterns, names, search.store, problems);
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

std::vector<FieldFiles> list_entries(const DatasetSpec& dataset, const Store& store,
                                     const std::optional<Names>& given, Spellings& spellings,
                                     Problems& problems) {
  std::vector<FieldSpec> specs;
  std::vector<FieldSpec> patterns;
  std::set<std::string, std::less<>> claimed;
  for (const auto& entry : dataset.fields.value_or(std::vector<std::string>())) {
    const FieldSpec& spec = specs.emplace_back(entry);
    if (spec.is_pattern()) {
      patterns.push_back(spec);
    } else {
      for (const auto& path : spellings.of(spec.path)) claimed.insert({path, shapes_name(path)});
    }
  }
  std::vector<Names> columns;
  if (!patterns.empty()) {
    columns = pair_in_any_form({dataset, store, given, claimed, spellings}, patterns, problems);
    if (!given && !claimed.empty()) warn_of_unpadded_numbers(columns[0]);
  }
  std::vector<FieldFiles> fields;
  auto column = columns.begin();
  for (const auto& spec : specs) {
    FieldFiles& field = fields.emplace_back();
    field.entry = spec.text;
    field.member = spec.member;
    field.paired = spec.is_pattern();
    field.stacked = dataset.rows || !spec.is_pattern();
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

std::vector<FieldFiles> list_fields(const DatasetSpec& spec, const Store& store,
                                    const std::string& usual_filter, Problems& problems) {
  Spellings spellings(store);
  std::optional<Names> given = given_names(spec, store, spellings);
  if (spec.fields) return list_entries(spec, store, given, spellings, problems);
  std::vector<FieldFiles> fields(1);
  FieldFiles& field = fields[0];
  field.stacked = spec.rows;
  field.names =
      given ? std::move(*given) : find_by_filter(spec.file_filter.value_or(usual_filter), store);
  if (spec.rows) field.names = without_shape_tables(field.names);
  if (given) find_on_disk(field, spellings, problems);
  return fields;
}

}  // namespace sampletrack
