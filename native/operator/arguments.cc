#include "operator/arguments.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

namespace sampletrack {
namespace {

using dali::OpSpec;

// DALI passes only UTF-8, so any other byte of a name comes as a NUL and two hexadecimal digits.
void unescape(std::string& name) {
  for (size_t at = 0; (at = name.find('\0', at)) != std::string::npos; at++) {
    const std::string digits = name.substr(at + 1, 2);
    uint8_t byte = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16);
    name.replace(at, 3, 1, static_cast<char>(byte));
  }
}

template <typename T>
void read_value(const OpSpec& spec, const char* name, T& value) {
  value = spec.GetArgument<T>(name);
  if constexpr (std::is_same_v<T, std::string>) unescape(value);
}

template <typename T>
void read_value(const OpSpec& spec, const char* name, std::vector<T>& values) {
  if constexpr (std::is_same_v<T, float>) {
    values.resize(1);
    if (spec.TryGetArgument(values[0], name)) return;  // C++ callers may give one as it is.
  }
  values = spec.GetRepeatedArgument<T>(name);
  if constexpr (std::is_same_v<T, std::string>) std::ranges::for_each(values, unescape);
}

template <typename T>
void read_value(const OpSpec& spec, const char* name, std::optional<T>& value) {
  read_value(spec, name, value.emplace());
}

}  // namespace

ReaderSpec read_arguments(const OpSpec& spec) {
  ReaderSpec reader;
  const auto read = [&spec](const char* name, auto& value, const char* /*doc*/) {
    if (spec.HasArgument(name)) read_value(spec, name, value);
  };
  reader.dataset.for_each_argument(read);
  reader.for_each_argument(read);
  reader.roi.for_each_bound([&](const char* name, auto& values, const char* doc) {
    if (!spec.HasTensorArgument(name)) return read(name, values, doc);
    values.emplace();
    reader.per_sample_regions = true;
  });
  reader.batch_size = spec.GetArgument<int>("max_batch_size");
  reader.num_threads = spec.GetArgument<int>("num_threads");
  return reader;
}

std::vector<Region> read_regions(RegionSpec fixed, const OpSpec& spec, const dali::Workspace& ws,
                                 int batch_size) {
  std::vector<Region> regions;
  for (int slot = 0; slot < batch_size; slot++) {
    fixed.for_each_bound(
        [&]<typename T>(const char* name, std::optional<std::vector<T>>& values, const char*) {
          if (!spec.HasTensorArgument(name)) return;
          const auto& input = ws.ArgumentInput(name);
          if (input.num_samples() != batch_size || input.sample_dim() > 1) {
            throw ArgumentError(name, " needs one list of values for each of the batch's ",
                                batch_size, " samples; got ", input.num_samples(), " samples with ",
                                input.sample_dim(), " dimensions");
          }
          if (input.type() != dali::type2id<T>::value) {
            throw ArgumentError(name, " must be ", dali::type2id<T>::value, "; got ", input.type());
          }
          const T* data = input.template tensor<T>(slot);
          values.emplace(data, data + input.shape().tensor_size(slot));
        });
    regions.push_back(fixed.region().value_or(Region()));
  }
  return regions;
}

}  // namespace sampletrack
