// One try at a range of an object. It accepts nothing but what it asked for, or that the
// object does not exist.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/remote/bodies.h"
#include "storage/remote/object_client.h"
#include "storage/remote/shortcut/libcurl.h"

namespace sampletrack {

// How to reach one bucket. dali_sampletrack/_cloud/wire.py writes these in this order.
struct Permit {
  explicit Permit(std::string_view text);

  std::chrono::milliseconds patience;  // with a silent server
  std::string url;                     // the bucket's, which ends with a slash
  std::string authorities;             // a file of certificates
  std::string scope;                   // of the signatures; empty for none
  std::string key;
  std::string secret;
  std::vector<std::string> headers;
};

struct Errand {
  int64_t id = 0;
  Query query;
  std::shared_ptr<const Permit> permit;
  std::weak_ptr<void> wanted;  // it expires when the query is withdrawn
};

// All of it needs a Libcurl::Use.
class Attempt {
 public:
  Attempt(const Libcurl& curl, const Errand& errand, Bodies& bodies);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() { curl_.easy_cleanup(easy_); }

  // Null if libcurl refuses it.
  void* prepare();
  // Once libcurl has finished it without an error. Empty if the answer was another.
  std::optional<Answer> answer();

 private:
  bool accept_headers();
  size_t receive(const char* bytes, size_t count);
  long status() const;
  std::string_view header(const char* name) const;

  const Libcurl& curl_;
  const Errand& errand_;
  Bodies& bodies_;
  void* const easy_;
  std::vector<Libcurl::List> headers_;
  Answer answer_;
  int64_t received_ = 0;
  std::string complaint_;  // the body of a 404
};

}  // namespace sampletrack
