#include "formats/label_field.h"

#include <bit>
#include <cstring>

namespace sampletrack {
namespace {

const FieldFiles& no_files() {
  static const FieldFiles files{.entry = "labels", .member = {}, .names = {}, .given = {}};
  return files;
}

}  // namespace

LabelField::LabelField(const FieldContext& context, const FieldSource& lead,
                       std::span<const int64_t> values, const View& kind)
    : FieldSource(context, no_files()), lead_(lead), values_(values), kind_(kind) {}

bool LabelField::read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                              bool /*warm*/) const {
  static_assert(std::endian::native == std::endian::little, "a narrow label is the first bytes");
  for (size_t i = 0; i < indices.size(); i++) {
    const int64_t value = label(indices[i]);
    std::memcpy(out[i], &value, kind_.dtype.size);
  }
  return true;
}

Sample LabelField::find(int64_t index, bool /*refresh*/) const {
  auto bytes = std::make_unique_for_overwrite<std::byte[]>(kind_.dtype.size);
  read_uniform({&index, 1}, {{bytes.get()}}, true);
  return Sample::in_memory(kind_,
                           std::make_shared<MemorySource>(std::move(bytes), kind_.dtype.size));
}

}  // namespace sampletrack
