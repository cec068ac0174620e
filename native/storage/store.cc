#include "storage/store.h"

namespace sampletrack {

void require_same(const std::optional<Version>& now, const Version& expected) {
  if (now != expected) throw DataError("it changed while it was being read");
}

void File::require_unchanged(const Version& expected) const {
  require_same(is_unchanged() ? std::optional(version()) : std::nullopt, expected);
}

void Store::read(std::span<const Request> requests, Locality /*locality*/) const {
  for (const Request& request : requests) {
    const auto file = open(request.name, Caching::kCached);
    for (const Range& range : request.ranges) {
      file->read(range.offset, Bytes(range.out, range.count));
    }
    file->require_unchanged(request.version != nullptr ? *request.version : file->version());
  }
}

}  // namespace sampletrack
