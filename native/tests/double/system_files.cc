// A library, linked or preloaded, through which a test describes a machine to cuFile, and to the
// reader.
//
// Each path by which they learn about the kernel is looked up under GPU_DOUBLE_ROOT instead.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

std::string moved(const char* path) {
  const char* root = std::getenv("GPU_DOUBLE_ROOT");
  for (const char* start : {"/proc/modules", "/proc/driver/", "/dev/nvidia-fs", "/run/udev/",
                            "/sys/bus/pci/devices/0000:a0:00.0/resource",
                            "/sys/bus/pci/devices/0000:a1:00.0/resource", "/etc/cufile.json"}) {
    if (root != nullptr && std::string_view(path).starts_with(start))
      return root + std::string(path);
  }
  return path;
}

template <typename Result, typename... Rest>
Result forward(const char* name, const char* path, Rest... rest) {
  auto* next = reinterpret_cast<Result (*)(const char*, Rest...)>(::dlsym(RTLD_NEXT, name));
  return next(path == nullptr ? path : moved(path).c_str(), rest...);
}

}  // namespace

extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const auto mode = va_arg(rest, mode_t);
  va_end(rest);
  return forward<int>("open64", path, flags, mode);
}

FILE* fopen(const char* path, const char* mode) { return forward<FILE*>("fopen", path, mode); }
// C++ streams open files with this.
FILE* fopen64(const char* path, const char* mode) { return forward<FILE*>("fopen64", path, mode); }
DIR* opendir(const char* path) { return forward<DIR*>("opendir", path); }
int access(const char* path, int mode) { return forward<int>("access", path, mode); }

// The data is on ext4, wherever the tests' own files are.
int fstatfs(int fd, struct statfs* found) {
  const auto result = static_cast<int>(::syscall(SYS_fstatfs, fd, found));
  found->f_type = 0xEF53;
  return result;
}

// The module's devices are links to /dev/zero. They take any buffer, but never a read.
int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  constexpr unsigned long kNvidiaFs = 't';
  constexpr unsigned long kRead = 2;
  if (_IOC_TYPE(request) == kNvidiaFs && _IOC_NR(request) != kRead) return 0;
  return static_cast<int>(::syscall(SYS_ioctl, fd, request, argument));
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): cuFile is built for a glibc that called stat so
int __xstat(int /*version*/, const char* path, struct stat* status) {
  return ::stat(moved(path).c_str(), status);
}
}
