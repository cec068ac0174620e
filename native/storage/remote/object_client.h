// What a remote store asks of a service such as S3.
#pragma once

#include <algorithm>
#include <cstdint>
#include <future>
#include <memory>
#include <string>

#include "storage/store.h"

namespace sampletrack {

// dali_sampletrack/_cloud/wire.py has the same numbers.
struct Query {
  enum class Kind : uint8_t { kGet, kListAll, kListFolder, kCancel, kHurry, kPermit };

  Kind kind = Kind::kGet;
  std::string url;  // of a folder, it ends with a slash
  int64_t offset = 0;
  int64_t count = 0;  // of bytes, which may reach past the end; or the most entries to list
};

// With its scheme, and the slash after its name.
inline std::string_view bucket_of(std::string_view url) {
  return url.substr(0, url.find('/', url.find("://") + 3) + 1);
}

inline std::string_view take_until_zero(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find('\0'));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

struct Answer {
  // kPartial is a listing that reached its count. kUnfit is a name that no object can have.
  enum class Status : uint8_t { kDone, kPartial, kMissing, kUnfit, kFault, kDenied };

  Status status = Status::kDone;
  int64_t size = 0;  // of the whole object
  std::string etag;
  // The bytes, all of one version; or the cause; or for each entry its name, size and ETag, each
  // followed by a zero byte. A folder's name ends with a slash.
  std::shared_ptr<char[]> body;
  int64_t body_bytes = 0;

  std::string_view text() const { return {body.get(), static_cast<size_t>(body_bytes)}; }
};

struct Pending {
  std::shared_future<Answer> answer;
  std::shared_ptr<void> ticket;  // dropping its last copy withdraws the query
};

// It retries by itself, so kFault and kDenied are final. Any thread may ask.
class ObjectClient {
 public:
  virtual ~ObjectClient() = default;
  virtual Pending ask(const Query& query) const = 0;
};

}  // namespace sampletrack
