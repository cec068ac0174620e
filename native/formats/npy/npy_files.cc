#include "formats/npy/npy_files.h"

#include <utility>

#include "formats/npy/headerless.h"
#include "formats/npy/survey.h"
#include "formats/other_kind.h"

namespace sampletrack {

Sample NpyFiles::find(int64_t index, bool /*refresh*/) const {
  Sample sample;
  const auto source = open(index, sample);
  StoredArray array = open_field_array(source, sample.name, files());
  if (array.deflated) {
    require_room_to_inflate(array);
    keep(std::make_shared<MemorySource>(*array.source, array.source->size()), sample);
  }
  sample.view = std::move(array.view);
  return sample;
}

// It reads headers alone, where find() would inflate.
std::optional<Exemplar> NpyFiles::probe(int64_t file) const {
  const std::shared_ptr<const File> opened =
      open_file(store(), files().names[file], access().caching);
  const StoredArray array = open_field_array(opened, files().names[file], files());
  std::string header = array.archived ? "" : opened->read_string(0, array.start);
  opened->require_unchanged();
  return Exemplar{file, array.view, std::move(header)};
}

void NpyFiles::require_room_to_inflate(const StoredArray& array) const {
  if (!array.deflated || array.member.size <= inflate_limit_) return;
  throw MemberError(array.member.name, "it inflates to ", array.member.size,
                    " bytes, and the limit is ", inflate_limit_, " (SAMPLETRACK_INFLATE_LIMIT)");
}

std::unique_ptr<FileSurvey> NpyFiles::survey(int64_t file) const {
  return std::make_unique<NpySurvey>(
      *this, file, [this, file](std::string_view cause) { return blame(file, cause); },
      [this](NpySurvey& survey) {
        require_room_to_inflate(survey.array());
        require_usual_kind(survey.array().view);
        survey.smallest = survey.largest = survey.array().view.shape;
      });
}

}  // namespace sampletrack
