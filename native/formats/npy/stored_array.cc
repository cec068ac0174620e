#include "formats/npy/stored_array.h"

#include <utility>

#include "base/paths.h"
#include "formats/inflate.h"

namespace sampletrack {

bool has_array_extension(std::string_view name) {
  const std::string folded = fold_extension(name);
  return folded.ends_with(".npy") || folded.ends_with(".npz");
}

StoredArray open_array(std::shared_ptr<const Source> file, std::string_view member,
                       const ArrayOptions& options, Wanted wanted) {
  StoredArray array{{}, std::move(file), {}};
  NpyImage& image = array;
  if (!is_zip(*array.source)) {
    image = read_npy_header(*array.source, 0, array.source->size(), member, options.dtype);
    return array;
  }
  const size_t colon = member.find(':');
  const bool has_column = colon != std::string_view::npos &&
                          count_members(*array.source, member.substr(0, member.rfind(".npy"))) == 0;
  const std::string_view column = has_column ? member.substr(colon + 1) : "";
  const ZipMember& found = array.member =
      find_member(*array.source, has_column ? member.substr(0, colon) : member);
  array.archived = true;
  array.deflated = found.deflated;
  if (found.deflated) array.source = std::make_shared<InflatingSource>(array.source, found);
  constexpr int64_t kLargestAtOnce = 1 << 20;
  try {
    if (found.deflated && wanted == Wanted::kAll && found.size <= kLargestAtOnce) {
      array.source = std::make_shared<MemorySource>(*array.source, found.size);
    }
    image = read_npy_header(*array.source, found.deflated ? 0 : found.offset, found.size, column,
                            options.dtype);
  } catch (const MemberError&) {
    throw;
  } catch (const DataError& error) {
    throw MemberError(found.name, error.what());
  }
  return array;
}

int64_t inflate_limit() {
  return static_cast<int64_t>(bytes_from_environment("SAMPLETRACK_INFLATE_LIMIT", 2ULL << 30));
}

}  // namespace sampletrack
