#include "storage/remote/shortcut/attempt.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "base/copy.h"
#include "base/text.h"

namespace sampletrack {
namespace {

constexpr long kPartialContent = 206;
constexpr long kNotFound = 404;

// As a signature needs it.
std::string escaped(std::string_view key) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string out;
  for (const char c : key) {
    const bool is_plain = (lower(c) >= 'a' && lower(c) <= 'z') || (c >= '-' && c <= '9');
    if (is_plain || c == '_' || c == '~') {
      out += c;
    } else {
      out += {'%', kDigits[static_cast<uint8_t>(c) >> 4], kDigits[c & 15]};
    }
  }
  return out;
}

int close_at_exec(void* /*own*/, int socket, int /*purpose*/) {
  return ::fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? 0 : 1;
}

}  // namespace

Permit::Permit(std::string_view text) : patience(to_integer(take_until_zero(text)).value_or(0)) {
  for (std::string* field : {&url, &authorities, &scope, &key, &secret}) {
    *field = take_until_zero(text);
  }
  while (!text.empty()) headers.emplace_back(take_until_zero(text));
}

Attempt::Attempt(const Libcurl& curl, const Errand& errand, Bodies& bodies)
    : curl_(curl), errand_(errand), bodies_(bodies), easy_(curl.easy_init()) {}

void* Attempt::prepare() {
  // NOLINTNEXTLINE(readability-non-const-parameter)
  const auto write = +[](char* bytes, size_t /*one*/, size_t count, void* self) {
    return static_cast<Attempt*>(self)->receive(bytes, count);
  };
  constexpr long kHttp11 = 2;
  constexpr long kBufferBytes = 512 << 10;
  constexpr long kLongestStall = 30;
  const Query& query = errand_.query;
  const Permit& permit = *errand_.permit;
  const std::string url = permit.url + escaped(query.url.substr(bucket_of(query.url).size()));
  const std::string range = concat(query.offset, "-", query.offset + query.count - 1);
  headers_.reserve(permit.headers.size());
  for (const std::string& line : permit.headers) {
    headers_.push_back({line.c_str(), headers_.empty() ? nullptr : &headers_.back()});
  }

  bool is_set = easy_ != nullptr;
  const auto set = [&](Libcurl::Option option, auto value) {
    is_set = is_set && curl_.easy_set(easy_, option, value) == 0;
  };
  set(Libcurl::kUrl, url.c_str());
  set(Libcurl::kRange, range.c_str());
  set(Libcurl::kHeaders, headers_.empty() ? nullptr : &headers_.back());
  set(Libcurl::kProxy, "");
  set(Libcurl::kAuthorities, permit.authorities.c_str());
  set(Libcurl::kAuthoritiesFolder, nullptr);
  // One connection is slower than the network, and one of a service's addresses than all of them.
  set(Libcurl::kHttpVersion, kHttp11);
  set(Libcurl::kDnsCacheTimeout, 0L);
  set(Libcurl::kShuffleAddresses, 1L);
  set(Libcurl::kConnectTimeout, kLongestStall);
  set(Libcurl::kLowSpeedTime, kLongestStall);
  set(Libcurl::kLowSpeedLimit, 1L);
  set(Libcurl::kNoSignal, 1L);
  set(Libcurl::kQuickExit, 1L);  // Giving up would otherwise wait for a silent name server.
  set(Libcurl::kSocketOptionFunction, close_at_exec);
  set(Libcurl::kBufferSize, std::clamp<long>(query.count, 16 << 10, kBufferBytes));
  set(Libcurl::kWriteFunction, write);
  set(Libcurl::kWriteData, this);
  if (!permit.scope.empty()) {
    // A libcurl that cannot sign refuses the first. It would send the secret as a password.
    set(Libcurl::kAwsSignature, permit.scope.c_str());
    set(Libcurl::kUser, permit.key.c_str());
    set(Libcurl::kPassword, permit.secret.c_str());
  }
  return is_set ? easy_ : nullptr;
}

long Attempt::status() const {
  long status = 0;
  curl_.easy_get(easy_, Libcurl::kResponseCode, &status);
  return status;
}

std::string_view Attempt::header(const char* name) const {
  constexpr unsigned kFromServer = 1;
  Libcurl::Header* found = nullptr;
  return curl_.easy_header(easy_, name, 0, kFromServer, -1, &found) == 0 ? found->value : "";
}

bool Attempt::accept_headers() {
  const Query& query = errand_.query;
  const std::string_view range = header("Content-Range");
  const int64_t size = to_integer(range.substr(range.rfind('/') + 1)).value_or(0);
  const int64_t end = std::min(query.offset + query.count, size);
  // As tag_of() in dali_sampletrack/_cloud/wire.py gives it, for the usual form.
  const std::string_view quoted = header("ETag");
  const std::string_view tag = quoted.substr(std::min<size_t>(quoted.size(), 1), quoted.size() - 2);
  if (status() != kPartialContent || end <= query.offset || tag.empty() || !is_ascii(tag) ||
      tag.find('"') != tag.npos || quoted != concat('"', tag, '"') ||
      range != concat("bytes ", query.offset, "-", end - 1, "/", size)) {
    return false;
  }
  const int64_t bytes = end - query.offset;
  answer_ = {Answer::Status::kDone, size, std::string(tag), bodies_.take(bytes), bytes};
  return true;
}

// Any other result than `count` ends the transfer with an error.
size_t Attempt::receive(const char* bytes, size_t count) {
  try {
    constexpr size_t kLongestComplaint = 8 << 10;
    if (errand_.wanted.expired()) return 0;
    if (!answer_.body && status() == kNotFound) {
      return complaint_.append(bytes, count).size() <= kLongestComplaint ? count : 0;
    }
    if (!answer_.body && !accept_headers()) return 0;
  } catch (const std::exception&) {
    return 0;
  }
  const auto length = static_cast<int64_t>(count);
  if (length > answer_.body_bytes - received_) return 0;
  char* out = answer_.body.get() + std::exchange(received_, received_ + length);
  if (answer_.body_bytes >= Bodies::kLarge) {
    copy_past_cache(reinterpret_cast<std::byte*>(out), reinterpret_cast<const std::byte*>(bytes),
                    length);
  } else {
    std::memcpy(out, bytes, count);
  }
  return count;
}

std::optional<Answer> Attempt::answer() {
  // A gateway whose server is down can answer 404 too.
  if (complaint_.find("<Code>NoSuchKey</Code>") != std::string::npos) {
    answer_.status = Answer::Status::kMissing;
    return answer_;
  }
  if (!answer_.body || received_ != answer_.body_bytes) return std::nullopt;
  return std::move(answer_);
}

}  // namespace sampletrack
