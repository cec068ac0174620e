#include "core/catalog.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <iomanip>

#include "core/hash.h"
#include "core/near_miss.h"
#include "core/pattern.h"

namespace sampletrack {
namespace {

// The folder that all names share, where it only says where the dataset lies.
size_t location_length(const Field& field, bool rooted) {
  if (field.names.empty() || (rooted && field.label(0)[0] != '/')) return 0;
  std::string_view shared = without_dot_slash(field.label(0));
  for (int64_t i = 1; i < field.names.size(); i++) {
    const std::string_view name = without_dot_slash(field.label(i));
    shared = {shared.begin(), std::ranges::mismatch(shared, name).in1};
  }
  return shared.rfind('/') + 1;
}

std::string fingerprint_of(const std::vector<Field>& fields, bool rooted) {
  Hash hash;
  for (const auto& field : fields) {
    hash.add(field.member);
    hash.add(field.names.size());
    const size_t skip = location_length(field, rooted);
    for (int64_t i = 0; i < field.names.size(); i++) {
      hash.add(without_dot_slash(field.label(i)).substr(skip));
    }
    for (const int64_t start : field.starts) hash.add(start);
    // The shapes tell a pack of the same samples in another order.
    for (const auto& stack : field.stacks) {
      if (!stack) continue;
      for (const int64_t extent : stack->shapes()) hash.add(extent);
    }
  }
  return concat(std::hex, std::setw(16), std::setfill('0'), hash.value());
}

std::optional<int64_t> take_row(std::string_view& name) {
  const size_t open = name.rfind('[');
  if (open == std::string_view::npos || !name.ends_with(']')) return std::nullopt;
  int64_t row = 0;
  const auto [end, error] = std::from_chars(name.begin() + open + 1, name.end() - 1, row);
  if (error != std::errc() || end != name.end() - 1 || row < 0) return std::nullopt;
  name = name.substr(0, open);
  return row;
}

}  // namespace

Place Field::place(int64_t index) const {
  if (!stacked) return {index, 0};
  const int64_t file = std::ranges::upper_bound(starts, index) - starts.begin() - 1;
  return {file, index - starts[file]};
}

std::string Field::array_name(int64_t file) const {
  return concat(label(file), member.empty() ? "" : ":", member);
}

void Field::source_info(int64_t index, std::string& out) const {
  const auto [file, row] = place(index);
  out = label(file);
  if (!stacked) return;
  if (!member.empty()) out.append(":").append(member);
  std::array<char, 24> digits{'['};
  char* end = std::to_chars(digits.begin() + 1, digits.end() - 1, row).ptr;
  out.append(digits.data(), end).push_back(']');
}

std::string Field::source_info(int64_t index) const {
  std::string name;
  source_info(index, name);
  return name;
}

Catalog::Catalog(const DataOptions& options, Problems& problems)
    : listing_(options, problems), file_list_(options.file_list) {
  for (auto& files : listing_.fields) fields_.push_back({std::move(files), {}, {}});
  open_stacks(problems);
  require_equal_counts(problems);
  if (size_ == 0 && problems.found().empty()) {
    throw DataError(fields_[0].array_name(0), ": it has no rows, so the dataset is empty");
  }
  fingerprint_ = fingerprint_of(fields_, options.file_root || options.file_list);
}

// A stack that cannot be opened, or whose partner has other rows, is left with no samples.
void Catalog::open_stacks(Problems& problems) {
  for (auto& field : fields_) {
    for (int64_t i = 0; field.stacked && i < field.names.size(); i++) {
      auto& stack = field.stacks.emplace_back();
      try {
        stack = std::make_shared<StackLayout>(root(), field.names[i], field.member);
      } catch (const DataError& error) {
        const bool bare = root().has(concat(field.names[i], ".npy"));
        const auto other =
            root().stamp(field.names[i]) ? std::nullopt : other_kind_at(root(), field.names[i]);
        problems.report(DataError(field.names[i], ": ", other.value_or(error.what()),
                                  bare ? concat("; did you mean ", field.names[i], ".npy?") : ""));
      }
    }
  }
  const auto lead = std::ranges::find_if(fields_, &Field::paired);
  for (auto& field : fields_) {
    if (!field.stacked) continue;
    field.starts = {0};
    for (int64_t i = 0; i < field.names.size(); i++) {
      int64_t rows = field.stacks[i] ? field.stacks[i]->rows() : 0;
      for (const auto& other : fields_) {
        if (!field.paired || !other.paired || !field.stacks[i]) continue;
        if (other.stacks[i] && other.stacks[i]->rows() == field.stacks[i]->rows()) continue;
        rows = 0;
        if (&field != &*lead || !other.stacks[i]) continue;
        problems.report(DataError(other.array_name(i), ": it has ", other.stacks[i]->rows(),
                                  " rows, but its partner ", field.array_name(i), " has ",
                                  field.stacks[i]->rows()));
      }
      if (rows > INT64_MAX / 2 - field.starts.back()) {
        throw DataError(field.array_name(i), ": it brings the dataset to more than 2^62 samples");
      }
      field.starts.push_back(field.starts.back() + rows);
    }
  }
}

void Catalog::require_equal_counts(Problems& problems) {
  size_ = fields_[0].size();
  for (const auto& field : fields_) {
    size_ = std::min(size_, field.size());
    const bool explained =
        !problems.found().empty() && (field.size() == 0 || fields_[0].size() == 0);
    if (field.size() == fields_[0].size() || explained) continue;
    problems.report(DataError(field.entry, " has ", field.size(), " samples, but ",
                              fields_[0].entry, " has ", fields_[0].size(),
                              "; every field needs the same number"));
  }
}

std::optional<int64_t> Catalog::index_of(std::string_view source_info) const {
  std::call_once(indexed_, [this] {
    for (const auto& field : fields_) {
      auto& files = files_by_name_.emplace_back();
      for (int64_t i = 0; i < field.names.size(); i++) {
        files.emplace(without_dot_slash(field.label(i)), i);
      }
      for (int64_t i = 0; i < field.given.size(); i++) {
        files.emplace(without_dot_slash(field.names[i]), i);
      }
    }
  });
  for (size_t f = 0; f < fields_.size(); f++) {
    const Field& field = fields_[f];
    std::string_view name = without_dot_slash(source_info);
    const auto row = field.stacked ? take_row(name) : 0;
    if (field.stacked && !field.member.empty()) {
      if (!name.ends_with(":" + field.member)) continue;
      name.remove_suffix(field.member.size() + 1);
    }
    const auto found = files_by_name_[f].find(name);
    if (!row || found == files_by_name_[f].end()) continue;
    const int64_t file = found->second;
    if (!field.stacked) return file;
    if (*row < field.starts[file + 1] - field.starts[file]) return field.starts[file] + *row;
  }
  return std::nullopt;
}

DataError Catalog::blame(size_t field, int64_t index, std::string_view cause) const {
  return DataError(fields_[field].source_info(index), " (sample ", index,
                   file_list_ ? " of " + *file_list_ : "", "): ", cause);
}

}  // namespace sampletrack
