#include "double/machine.h"

#include <cufile.h>

#include <cstdlib>
#include <string_view>
#include <utility>

namespace gpu_double {

// A process that only loads the double chooses its machine with GPU_DOUBLE.
Machine::Machine() {
  const char* variable = std::getenv("GPU_DOUBLE");
  const std::string_view kind = variable != nullptr ? variable : "";
  if (kind == "no-gpu") settings.devices = 0;
  if (kind == "corrupt") settings.corrupts_reads = true;
  if (kind == "no-open") settings.failures["cuFileDriverOpen"] = {CU_FILE_DRIVER_NOT_INITIALIZED};
  if (kind == "no-files") settings.failures["cuFileHandleRegister"] = {CU_FILE_IO_NOT_SUPPORTED};
  if (kind == "no-pinning") settings.failures["cuMemHostAlloc"] = {CUDA_ERROR_OUT_OF_MEMORY};
}

std::optional<Failure> Machine::enter(const char* call) {
  const int64_t earlier = activity.calls[call]++;
  const auto found = settings.failures.find(call);
  if (found == settings.failures.end()) return std::nullopt;
  const Failure& failure = found->second;
  if (earlier < failure.after || earlier - failure.after >= failure.times) return std::nullopt;
  return failure;
}

void Machine::violation(const char* call, const std::string& what) {
  violations.push_back(std::string(call) + ": " + what);
}

std::optional<int> Machine::current_device(const char* call) {
  const auto& stack = context_stack();
  if (stack.depth > 0 && contexts.contains(stack.top())) return stack.top();
  violation(call, "no context is current");
  return std::nullopt;
}

std::vector<std::string> Machine::leaks() const {
  const std::map<const char*, size_t> counts{
      {"context", contexts.size()},
      {"device allocation", memory.count(false)},
      {"pinned allocation", memory.count(true)},
      {"stream", streams.created()},
      {"event", events.size()},
      {"registered buffer", buffers.size()},
      {"registered file", files.size()},
  };
  std::vector<std::string> lines;
  for (const auto& [kind, count] : counts) {
    if (count > 0) lines.push_back(std::to_string(count) + " x " + kind + " left open");
  }
  return lines;
}

// Never destroyed, because the real libraries call the driver from their exit handlers.
Machine& machine() {
  static Machine* const only = std::make_unique<Machine>().release();
  return *only;
}

ContextStack& context_stack() {
  thread_local ContextStack stack;
  return stack;
}

void configure(const Settings& settings) {
  const std::scoped_lock lock(machine().mutex);
  machine().settings = settings;
  machine().activity = {};
}

Activity activity() {
  const std::scoped_lock lock(machine().mutex);
  machine().activity.pending_copies = machine().streams.pending_copies();
  return machine().activity;
}

std::vector<std::string> take_violations() {
  const std::scoped_lock lock(machine().mutex);
  return std::exchange(machine().violations, {});
}

std::vector<std::string> leaks() {
  const std::scoped_lock lock(machine().mutex);
  std::vector<std::string> lines = machine().leaks();
  if (context_stack().depth > 0) lines.emplace_back("a context is left current");
  return lines;
}

}  // namespace gpu_double
