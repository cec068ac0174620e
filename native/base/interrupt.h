// Lets the caller of a long loop end it, as Python does at Ctrl-C.
#pragma once

#include <functional>

namespace sampletrack {

// While it lives, allow_interrupt() on this thread calls `check` now and then, which may throw.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  std::function<void()> outer_;
};

// Cheap enough to call for every sample.
void allow_interrupt();

}  // namespace sampletrack
