#include "formats/npy/headerless.h"

#include <algorithm>
#include <utility>

#include "formats/foreign.h"
#include "formats/npy/element.h"

namespace sampletrack {
namespace {

bool has_header(const Source& file) {
  return is_zip(file) ||
         file.read_string(0, std::min(file.size(), std::ssize(kNpyMagic))) == kNpyMagic;
}

// The token files of llm.c, which many others have copied, pass for headerless ones. They start
// with 256 int32: a magic number, a version, the number of tokens, and zeros.
int64_t preamble_bytes(std::string_view start, int64_t size, const Element& element) {
  constexpr int64_t kBytes = 1024;
  if (start.size() < 12) return 0;
  const std::pair mark(little_endian<uint32_t>(start, 0), little_endian<uint32_t>(start, 4));
  if (mark != std::pair(20240520U, 1U) && mark != std::pair(20240801U, 7U)) return 0;
  const int64_t count = little_endian<uint32_t>(start, 8);
  if (size == kBytes + count * element.size) return kBytes;
  throw DataError("it has llm.c's header, which promises ", count, " tokens, but it holds ",
                  std::max<int64_t>(size - kBytes, 0), " bytes of them, and dtype takes ",
                  element.size, " each; check dtype, or it may be an unfinished copy");
}

StoredArray open_headerless(std::shared_ptr<const Source> file, const char* name,
                            const ArrayOptions& options) {
  const std::string start = file->read_string(0, std::min(file->size(), kTellingBytes));
  if (const auto cause = why_not_headerless(start, name)) throw DataError(*cause);
  const Element element = Element::of(options.dtype).read_as("");
  const int64_t offset = preamble_bytes(start, file->size(), element);
  const int64_t size = file->size() - offset;
  const int64_t row_bytes = checked_bytes(options.row_shape, element.size);
  if (size % row_bytes != 0) {
    const std::string type = element.dtype.value_or(DType()).name();
    throw DataError(
        "its ", size, " bytes are not a whole number of ", type,
        options.row_shape.empty() ? " values" : " rows of shape " + shape_text(options.row_shape),
        ", which take ", row_bytes, " bytes each; check dtype and row_shape, or it ",
        "may be an unfinished copy");
  }
  Shape shape = options.row_shape;
  shape.insert(shape.begin(), size / row_bytes);
  return {{element.view(shape, c_strides(shape, element.size), offset), offset, size},
          std::move(file),
          {}};
}

}  // namespace

bool is_headerless(const Store& store, const FieldFiles& files) {
  if (files.array.dtype.empty() || !files.member.empty()) return false;
  int64_t lead = 0;
  for (int64_t i = 0; i < std::min(files.names.size(), FieldSource::kVoters); i++) {
    try {
      const auto file = store.open(files.names[i], Caching::kCached);
      if (file->size() > 0) lead += has_header(*file) ? -1 : 1;
    } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): reading it will report that.
    }
  }
  return lead >= 0;
}

StoredArray open_field_array(std::shared_ptr<const Source> file, const char* name,
                             const FieldFiles& files, Wanted wanted) {
  const ArrayOptions& options = files.array;
  // Among files that have headers, a .npy file with none is a damaged one.
  const bool may_lack = !options.dtype.empty() && files.member.empty() && files.stacked &&
                        (options.headerless || !has_array_extension(name));
  if (may_lack && !has_header(*file)) return open_headerless(std::move(file), name, options);
  StoredArray array = open_array(std::move(file), files.member, options, wanted);
  if (options.row_shape.empty()) return array;
  const Shape shape = array.view.numpy_shape();
  if (shape.empty() || !std::ranges::equal(std::span(shape).subspan(1), options.row_shape)) {
    throw DataError("its header gives it the shape ", shape_text(shape), ", and row_shape is ",
                    shape_text(options.row_shape), "; row_shape is for files with no header");
  }
  return array;
}

}  // namespace sampletrack
