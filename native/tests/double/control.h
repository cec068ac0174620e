// How tests steer and inspect the double of the CUDA driver and cuFile.
//
// The double keeps GPU memory on the host, under addresses that the host cannot dereference. It
// refuses whatever the real libraries forbid or would serve by a slow path, and it holds each
// asynchronous copy back until its event or its stream is waited for.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace gpu_double {

struct Failure {
  int code = 0;  // a CUresult or a CUfileOpError; for cuFileRead, the value that it returns
  int error_number = 0;
  int64_t after = 0;  // calls that succeed first
  int64_t times = INT64_MAX;
};

struct Settings {
  int devices = 2;
  unsigned storage = ~0U;  // cuFile's dstatusflags
  unsigned features = 0;   // and its fflags
  bool closes_input = false;
  // These two work only where the double is linked, not where it is loaded.
  bool refuses_direct = false;
  uint32_t file_system = 0xEF53;  // the magic number that fstatfs gives; this is ext4's
  bool corrupts_reads = false;
  int64_t longest_read = INT64_MAX;
  int reads_to_gather = 0;  // cuFileRead waits until this many have been in flight together
  std::function<void()> before_read{};
  std::map<std::string, Failure> failures{};  // by the function's name, with no "_v2"
};

struct Read {
  int64_t offset;
  int64_t size;
};

struct Launch {
  int device;
  uintptr_t stream;
};

struct Activity {
  std::map<std::string, int64_t> calls;
  std::vector<Read> reads;
  std::vector<Launch> launches;
  int most_reads_in_flight = 0;
  int64_t reads_beside_copies = 0;
  int64_t pending_copies = 0;
  int64_t uploaded_bytes = 0;
  int64_t most_pinned_bytes = 0;
  int64_t most_registered_bytes = 0;
};

// Also forgets the activity so far.
void configure(const Settings& settings);
Activity activity();

// The breaches of the contract since the last call.
std::vector<std::string> take_violations();

// One line for each kind of thing that is still allocated, registered or open.
std::vector<std::string> leaks();

}  // namespace gpu_double
