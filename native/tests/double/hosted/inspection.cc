// What `control.h` offers, for a test in Python.
#include <sysexits.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "double/call.h"

using namespace gpu_double;

namespace {

// Violations that no test has collected fail the process.
struct Lifetime {
  Lifetime() { machine().memory.use_real_addresses(); }
  ~Lifetime() {
    const auto lines = take_violations();
    if (lines.empty()) return;
    for (const auto& line : lines) std::fprintf(stderr, "GPU double: %s\n", line.c_str());
    std::fputs("GPU double: so this program's results on the GPU are not valid\n", stderr);
    std::fflush(nullptr);
    std::_Exit(EX_SOFTWARE);
  }
} const lifetime;

const char* keep(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

}  // namespace

extern "C" const char* gpu_double_take_violations() {
  std::string lines;
  for (const auto& line : take_violations()) lines += line + "\n";
  return keep(lines);
}

// A line of "device stream" for each kernel since the last call.
extern "C" const char* gpu_double_take_launches() {
  const std::scoped_lock lock(machine().mutex);
  std::string lines;
  for (const auto& [device, stream] : machine().activity.launches) {
    lines += std::to_string(device) + " " + std::to_string(stream) + "\n";
  }
  machine().activity.launches.clear();
  return keep(lines);
}

// For a framework that computes on the host what it would have queued on `stream`.
extern "C" CUresult gpu_double_look_ahead(CUstream stream) {
  Call call("look_ahead");
  return call.on_stream(stream, [](Machine& gpu, uintptr_t queue) {
    gpu.streams.look_ahead(gpu.streams.record(queue));
    return CUDA_SUCCESS;
  });
}
