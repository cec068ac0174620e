// Watching and changing the test's own process.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>

namespace sampletrack::test {

// Empty if `action` does not throw.
std::string error_of(const std::function<void()>& action);

// What `action` writes to standard error.
std::string messages_of(const std::function<void()>& action);

testing::AssertionResult mentions(const std::string& text,
                                  std::initializer_list<std::string> parts);

// In the main thread's table, which the reading threads do not share.
int64_t open_descriptors();

// What any thread holds open at or below `folder`, relative to it: the folder itself is ".".
std::set<std::string> open_in_any_thread(const std::string& folder);

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace sampletrack::test
