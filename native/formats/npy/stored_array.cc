#include "formats/npy/stored_array.h"

#include <utility>

#include "base/paths.h"
#include "formats/inflate.h"
#include "formats/npy/header.h"

namespace sampletrack {

bool has_array_extension(std::string_view name) {
  const std::string folded = fold_extension(name);
  return folded.ends_with(".npy") || folded.ends_with(".npz");
}

StoredArray open_array(std::shared_ptr<const Source> file, std::string_view member) {
  StoredArray array{.view = {}, .source = std::move(file), .member = {}};
  if (!is_zip(*array.source)) {
    array.view = read_npy_header(*array.source, 0, array.source->size());
    if (!member.empty()) throw DataError("it is a plain array, with no member \"", member, "\"");
    return array;
  }
  const ZipMember& found = array.member = find_member(*array.source, member);
  array.archived = true;
  array.deflated = found.deflated;
  if (found.deflated) array.source = std::make_shared<InflatingSource>(array.source, found);
  try {
    array.view = read_npy_header(*array.source, found.deflated ? 0 : found.offset, found.size);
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
