#include "dataset/companion.h"

#include <algorithm>

#include "base/paths.h"
#include "dataset/pattern.h"
#include "dataset/spellings.h"
#include "storage/locations.h"
#include "storage/overlap.h"

namespace sampletrack {
namespace {

// With no `fields`, the filter stands for the pattern if it can, and else the extension does.
std::string pairing_key(const FieldFiles& lead, const DatasetSpec& spec, std::string_view name) {
  const std::string entry = lead.entry.empty() ? spec.file_filter.value_or("") : lead.entry;
  if (std::ranges::count(entry, '*') == 1 && entry[0] != '/') {
    FieldSpec pattern(entry);
    for (const bool any_form : {false, true}) {
      pattern.any_form = any_form;
      if (auto key = pattern.key(name)) return std::move(*key);
    }
  }
  name = without_dot_slash(name);
  return std::string(name.substr(0, name.size() - extension_of(name).size()));
}

Names find_partners(const FieldSpec& pattern, const FieldFiles& lead, const DatasetSpec& spec,
                    const Store& store) {
  Spellings spellings(store);
  Names names;
  const auto partner_of = [&](int64_t i) {
    return pattern.name_for(pairing_key(lead, spec, lead.label(i)));
  };
  for (int64_t i = 0; i < lead.names.size(); i++) {
    names.add(spellings.of(partner_of(i))[0]);
  }
  const auto exists = [&](int64_t i) { return store.has(names[i]); };
  for_each_overlapped(names.size(), exists, [&](int64_t i, bool found) {
    if (found) return;
    throw DataError(lead.label(i), ": it has no partner for crop_centers=\"", pattern.text,
                    "\"; expected ", partner_of(i),
                    pattern.key(lead.label(i)) ? ", unless this is itself a file of points, which "
                                                 "the dataset should then leave out"
                                               : ", which may hold no points");
  });
  return names;
}

}  // namespace

std::unique_ptr<FieldSource> open_companion(const std::string& entry, const DatasetSpec& spec,
                                            const FieldContext& context, const FieldSources& fields,
                                            FieldFiles& files) {
  require_name(entry);
  const FieldSpec pattern(entry);
  files.entry = pattern.text;
  files.member = pattern.member;
  files.paired = pattern.is_pattern();
  files.stacked = spec.has_rows() || !files.paired;
  const auto lead = std::ranges::find_if(
      fields, [](const auto& field) { return field->files().paired && field->file_count() > 0; });
  if (!files.paired) {
    files.names.add(Spellings(context.store).of(pattern.path)[0]);
  } else if (lead != fields.end()) {
    files.names = find_partners(pattern, (*lead)->files(), spec, context.store);
  } else {
    throw ArgumentError("crop_centers=\"", entry,
                        "\" pairs with the files that a pattern matches, ",
                        "and fields has none; for rows, name one array with a row for each");
  }
  Problems problems(false);
  const OpenFields open = find_format("npy").scan(context.store, {}, {&files}, problems);
  std::unique_ptr<FieldSource> source = std::move(open(context, problems)[0]);
  for (int64_t file = 0; files.paired && file < files.names.size(); file++) {
    if (source->samples_in(file) == (*lead)->samples_in(file)) continue;
    throw DataError(files.array_name(file), ": it has points for ", source->samples_in(file),
                    " sample(s), but its partner ", (*lead)->files().array_name(file), " has ",
                    (*lead)->samples_in(file));
  }
  if (source->size() != fields[0]->size()) {
    throw DataError("crop_centers=\"", entry, "\" has points for ", source->size(),
                    " sample(s), but the dataset has ", fields[0]->size());
  }
  return source;
}

}  // namespace sampletrack
