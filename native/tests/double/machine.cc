#include "double/machine.h"

#include <cufile.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

namespace gpu_double {

// A process that only loads the double chooses its machine with GPU_DOUBLE.
Machine::Machine() {
  const char* variable = std::getenv("GPU_DOUBLE");
  const std::string_view kind = variable != nullptr ? variable : "";
  if (kind == "no-gpu") settings.devices = 0;
  if (kind == "no-module") settings.kernel_module = false;
  if (kind == "corrupt") settings.corrupts_reads = true;
  if (kind == "no-open") settings.failures["cuFileDriverOpen"] = {CU_FILE_DRIVER_NOT_INITIALIZED};
  if (kind == "no-files") settings.failures["cuFileHandleRegister"] = {CU_FILE_IO_NOT_SUPPORTED};
  if (kind == "no-pinning") settings.failures["cuMemHostAlloc"] = {CUDA_ERROR_OUT_OF_MEMORY};
}

Machine::~Machine() {
  for (const auto& lines : {violations, leaks()}) {
    for (const auto& line : lines) std::fprintf(stderr, "GPU double: %s\n", line.c_str());
  }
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
  if (!stack.empty() && contexts.contains(stack.back())) return stack.back();
  violation(call, "no context is current");
  return std::nullopt;
}

char* Machine::device_bytes(uint64_t address, size_t size, int device) {
  const auto after = device_memory.upper_bound(address);
  if (after == device_memory.begin()) return nullptr;
  auto& [base, allocation] = *std::prev(after);
  const bool inside = address - base + size <= allocation.bytes.size();
  return inside && allocation.device == device ? &allocation.bytes[address - base] : nullptr;
}

bool Machine::is_pinned(const void* start, size_t size) const {
  const uintptr_t address = key(start);
  const auto after = pinned_memory.upper_bound(address);
  if (after == pinned_memory.begin()) return false;
  const auto& [base, bytes] = *std::prev(after);
  return address - base + size <= bytes.size();
}

bool Machine::has_copy_touching(const char* start, size_t size) const {
  for (const auto& [handle, queue] : streams) {
    for (const Copy& copy : queue.copies) {
      for (const char* end : {copy.from, static_cast<const char*>(copy.to)}) {
        if (end < start + size && start < end + copy.queued.size()) return true;
      }
    }
  }
  return false;
}

void Machine::run_copies(Queue& queue, int64_t until) {
  for (; !queue.copies.empty() && queue.finished < until; queue.finished++) {
    const Copy& copy = queue.copies.front();
    if (copy.queued != std::string_view(copy.from, copy.queued.size())) {
      violation("a copy", "its source was overwritten before it ran");
    }
    std::memcpy(copy.to, copy.from, copy.queued.size());
    queue.copies.pop_front();
    activity.pending_copies--;
  }
}

void Machine::run_all_copies() {
  for (auto& [handle, queue] : streams) run_copies(queue);
}

std::vector<std::string> Machine::leaks() const {
  const std::map<const char*, size_t> counts{
      {"context", contexts.size()},
      {"device allocation", device_memory.size()},
      {"pinned allocation", pinned_memory.size()},
      {"stream", streams.size() - 1},
      {"event", events.size()},
      {"cuFile session", sessions},
      {"registered buffer", buffers.size()},
      {"registered file", files.size()},
  };
  std::vector<std::string> lines;
  for (const auto& [kind, count] : counts) {
    if (count > 0) lines.push_back(std::to_string(count) + " x " + kind + " left open");
  }
  return lines;
}

Machine& machine() {
  static Machine only;
  return only;
}

std::vector<int>& context_stack() {
  thread_local std::vector<int> stack;
  return stack;
}

void configure(const Settings& settings) {
  const std::scoped_lock lock(machine().mutex);
  machine().settings = settings;
  const int64_t pending = machine().activity.pending_copies;
  machine().activity = {};
  machine().activity.pending_copies = pending;
}

Activity activity() {
  const std::scoped_lock lock(machine().mutex);
  return machine().activity;
}

std::vector<std::string> take_violations() {
  const std::scoped_lock lock(machine().mutex);
  return std::exchange(machine().violations, {});
}

std::vector<std::string> leaks() {
  const std::scoped_lock lock(machine().mutex);
  std::vector<std::string> lines = machine().leaks();
  if (!context_stack().empty()) lines.emplace_back("a context is left current");
  return lines;
}

}  // namespace gpu_double
