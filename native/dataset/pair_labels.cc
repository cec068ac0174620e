#include "dataset/pair_labels.h"

#include <unordered_map>
#include <utility>

namespace sampletrack {

Labels pair_labels(const Names& given, Labels labels, std::span<const FieldFiles> fields) {
  const auto text_of = [&labels](int64_t value) {
    return labels.classes.empty() ? std::to_string(value) : labels.classes[value];
  };
  const auto require_equal = [&](const char* name, int64_t one, int64_t other) {
    if (one == other) return;
    throw DataError(name, ": its sample is given two labels, ", text_of(one), " and ",
                    text_of(other));
  };
  std::unordered_map<std::string_view, int64_t> by_name;
  for (int64_t i = 0; i < given.size(); i++) {
    require_equal(given[i], by_name.emplace(given[i], labels.values[i]).first->second,
                  labels.values[i]);
  }
  std::vector<std::optional<int64_t>> found;
  for (const FieldFiles& field : fields) {
    if (!field.paired) continue;
    found.resize(field.names.size());
    for (int64_t file = 0; file < field.names.size(); file++) {
      const auto label = by_name.find(field.label(file));
      if (label == by_name.end()) continue;
      require_equal(field.label(file), found[file].value_or(label->second), label->second);
      found[file] = label->second;
    }
  }
  labels.values.clear();
  // Every sample comes from a name that was given.
  for (const auto& label : found) labels.values.push_back(label.value());  // NOLINT(*-access)
  return labels;
}

}  // namespace sampletrack
