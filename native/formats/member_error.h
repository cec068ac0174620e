// Errors about one member of an archive.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace sampletrack {

// Puts the member in front of a cause, unless `member` is empty.
inline std::string about_member(std::string_view member, std::string_view cause) {
  return member.empty() ? std::string(cause) : concat("member \"", member, "\": ", cause);
}

// A fault of one member, which it names, and not of its archive.
class MemberError : public DataError {
 public:
  template <typename... Parts>
  explicit MemberError(std::string_view member, const Parts&... cause)
      : DataError(about_member(member, concat(cause...))) {}
};

}  // namespace sampletrack
