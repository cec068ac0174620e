#include "support/process.h"

#include <cstdlib>
#include <filesystem>

// An exception that crosses threads is freed by its last owner. libstdc++ counts the owners in code
// that ThreadSanitizer does not see, so the release would look unordered.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release\n";
}

namespace sampletrack::test {

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

std::string messages_of(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  const std::string error = error_of(action);
  std::string messages = testing::internal::GetCapturedStderr();
  EXPECT_EQ(error, "");
  return messages;
}

testing::AssertionResult mentions(const std::string& text,
                                  std::initializer_list<std::string> parts) {
  for (const auto& part : parts) {
    if (text.find(part) != std::string::npos) continue;
    return testing::AssertionFailure() << '"' << part << "\" is not in \"" << text << '"';
  }
  return testing::AssertionSuccess();
}

int64_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::set<std::string> open_in_any_thread(const std::string& folder) {
  namespace fs = std::filesystem;
  const fs::path root = fs::canonical(folder);
  std::set<std::string> names;
  std::error_code gone;  // Threads and descriptors come and go.
  for (const auto& thread : fs::directory_iterator("/proc/self/task")) {
    for (fs::directory_iterator fd(thread.path() / "fd", gone), end; fd != end;
         fd.increment(gone)) {
      const std::string name = fs::read_symlink(*fd, gone).lexically_relative(root);
      if (!name.empty() && !name.starts_with("..")) names.insert(name);
    }
  }
  return names;
}

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  ::setenv(name, value, 1);
}

ScopedVariable::~ScopedVariable() {
  if (before_) {
    ::setenv(name_, before_->c_str(), 1);
  } else {
    ::unsetenv(name_);
  }
}

}  // namespace sampletrack::test
