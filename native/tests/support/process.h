// Watching and changing the test's own process.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>

namespace sampletrack::test {

// Empty if `action` does not throw.
std::string error_of(const std::function<void()>& action);

// What `action` writes to standard error.
std::string messages_of(const std::function<void()>& action);

testing::AssertionResult mentions(const std::string& text,
                                  std::initializer_list<std::string> parts);

int64_t open_descriptors();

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
