#include "dataset/listing.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "base/unicode.h"
#include "dataset/class_folders.h"
#include "dataset/given_files.h"
#include "dataset/near_miss.h"
#include "dataset/only_kind.h"
#include "dataset/pair_labels.h"
#include "dataset/pairing.h"
#include "dataset/pattern.h"
#include "dataset/spellings.h"
#include "formats/npy/headerless.h"
#include "formats/npy/stack_layout.h"

namespace sampletrack {
namespace {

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

// A file that fits several patterns belongs to the longest, and the companion's is one of them.
class CompanionFiles {
 public:
  explicit CompanionFiles(const DatasetSpec& spec) {
    if (spec.companion) own_.emplace(*spec.companion);
  }

  bool claims(const std::string& path, std::string_view rival) const {
    return own_ && own_->is_pattern() && own_->path.size() > rival.size() && own_->key(path);
  }

 private:
  std::optional<FieldSpec> own_;
};

Names find_by_filter(const std::string& filter, const DatasetSpec& spec, const Store& store) {
  const CompanionFiles companion(spec);
  const auto loosely = [&](const std::string& path) {
    return matches_in_any_form(filter, path) && !companion.claims(path, filter);
  };
  std::string archive;
  Names missed;
  const auto wanted = [&](const std::string& path) {
    if (archive.empty() && path.ends_with(".npz")) archive = path;
    if (matches_filter(filter, path)) return !companion.claims(path, filter);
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

// The first two names whose order a person would not expect, as with 10.npy and 2.npy.
std::string unpadded_numbers(const Names& names) {
  const auto without_digits = [](std::string name) {
    std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
    return name;
  };
  for (int64_t i = 1; i < names.size(); i++) {
    if (std::strlen(names[i - 1]) <= std::strlen(names[i])) continue;
    if (without_digits(names[i - 1]) != without_digits(names[i])) continue;
    return concat(", in which ", names[i - 1], " sorts before ", names[i]);
  }
  return "";
}

// Nothing can show whether rows that go with files by position were written in that order.
void warn_of_pairing_by_position(const std::string& stack, const Names& names) {
  if (names.size() < 2) return;
  warn(concat("the rows of ", stack, " go with the files in their sorted order (", names[0], ", ",
              names[1], ", ...)", unpadded_numbers(names), ". If the rows came from a table, read ",
              "that with file_list= and columns=; or pass files=[...] in the rows' order, which ",
              "also silences this."));
}

// Where the patterns' files come from.
struct Search {
  const DatasetSpec& dataset;
  const Store& store;
  const std::optional<Names>& given;
  const std::set<std::string, std::less<>>& claimed;  // by the fields that name one file
  Spellings& spellings;
  CompanionFiles companion{dataset};

  bool wants(const std::vector<FieldSpec>& patterns, const std::string& path) const {
    const auto matches = [&](const FieldSpec& spec) {
      return spec.key(path) && !companion.claims(path, spec.path);
    };
    const auto passes = patterns[0].any_form ? matches_in_any_form : matches_filter;
    return !claimed.contains(path) && std::ranges::any_of(patterns, matches) &&
           (!dataset.file_filter || passes(*dataset.file_filter, path));
  }

  Names find(const std::vector<FieldSpec>& patterns, const NameFilter& wanted) const {
    // The listing for any form is the second.
    const ListOptions listing{.warns = !patterns[0].any_form};
    Names names = given ? *given : store.list(wanted, listing);
    if (given) add_unlisted_partners(patterns, store, spellings, names);
    return dataset.has_rows() ? without_shape_tables(names) : names;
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
    const auto stack = std::ranges::find(specs, false, &FieldSpec::is_pattern);
    if (!given && stack != specs.end()) warn_of_pairing_by_position(stack->text, columns[0]);
  }
  std::vector<FieldFiles> fields;
  auto column = columns.begin();
  for (const auto& spec : specs) {
    FieldFiles& field = fields.emplace_back();
    field.entry = spec.text;
    field.member = spec.member;
    field.paired = spec.is_pattern();
    field.stacked = dataset.has_rows() || !spec.is_pattern();
    if (spec.is_pattern()) {
      field.names = std::move(*column++);
    } else {
      field.names.add(spec.path);
    }
    if (given || !spec.is_pattern()) find_on_disk(field, spellings, problems);
  }
  return fields;
}

// The one field of a dataset that has no `fields`.
void list_only_field(const DatasetSpec& spec, const Store& store, const std::string& usual_filter,
                     std::optional<Names> given, Listing& listing) {
  FieldFiles& field = listing.fields.emplace_back();
  field.stacked = spec.has_rows();
  if (given) {
    field.names = std::move(*given);
  } else if (spec.reads_like_dali()) {
    listing.labels = list_class_folders(store, spec.filters, field.names);
  } else if (!spec.file_filter && !spec.array_options(0).dtype.empty()) {
    const CompanionFiles companion(spec);
    field.names = find_only_kind(
        store, [&](const std::string& path) { return !companion.claims(path, usual_filter); });
  } else {
    field.names = find_by_filter(spec.file_filter.value_or(usual_filter), spec, store);
  }
  if (spec.has_rows()) field.names = without_shape_tables(field.names);
}

}  // namespace

Listing list_fields(const DatasetSpec& spec, const Store& store, const std::string& usual_filter,
                    Problems& problems) {
  Spellings spellings(store);
  auto [names, labels] = given_files(spec, store, spellings);
  Listing listing;
  if (spec.fields) {
    listing.fields = list_entries(spec, store, names, spellings, problems);
    listing.labelled_field =
        std::ranges::find_if(listing.fields, &FieldFiles::paired) - listing.fields.begin();
  } else {
    const bool are_given = names.has_value();
    // Unless some may be dropped, the names become the field's, with no copy.
    list_only_field(spec, store, usual_filter, spec.has_rows() ? names : std::exchange(names, {}),
                    listing);
    if (are_given) find_on_disk(listing.fields[0], spellings, problems);
  }
  for (size_t f = 0; f < listing.fields.size(); f++) {
    FieldFiles& field = listing.fields[f];
    field.array = spec.array_options(f);
    field.array.headerless = is_headerless(store, field);
    field.stacked |= field.array.headerless;
  }
  if (labels) {
    listing.labels =
        names ? pair_labels(*names, std::move(*labels), listing.fields) : std::move(labels);
  }
  if (spec.label_source() == LabelSource::kFolder && !listing.labels) {
    listing.labels = labels_from_folders(store, listing.fields[listing.labelled_field]);
  }
  if (spec.label_source() == LabelSource::kNone) listing.labels.reset();
  return listing;
}

}  // namespace sampletrack
