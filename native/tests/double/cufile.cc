// cuFile's functions, and the system calls through which a test describes the data's file system.
#include <cufile.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdarg>
#include <cstdlib>
#include <fstream>

#include "double/machine.h"

namespace gpu_double {
namespace {

constexpr int64_t kBlock = 4096;
constexpr CUfileError_t kSuccess{CU_FILE_SUCCESS, CUDA_SUCCESS};

CUfileError_t refuse(const char* call, const std::string& what) {
  machine().violation(call, what);
  return {CU_FILE_INVALID_VALUE, CUDA_SUCCESS};
}

CUfileError_t failed(const Failure& failure) {
  const auto code = static_cast<CUfileOpError>(failure.code);
  return {code, code == CU_FILE_CUDA_DRIVER_ERROR ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS};
}

// Runs `body` under the lock, if this thread has a context and the driver is open.
CUfileError_t in_session(const char* call,
                         const std::function<CUfileError_t(Machine&, int device)>& body) {
  const std::scoped_lock lock(machine().mutex);
  const auto device = machine().current_device(call);
  if (!device) return {CU_FILE_CUDA_DRIVER_ERROR, CUDA_ERROR_INVALID_CONTEXT};
  if (!machine().cufile_open) return refuse(call, "the driver is not open");
  const auto failure = machine().enter(call);
  return failure ? failed(*failure) : body(machine(), *device);
}

int flags_of(int fd) { return static_cast<int>(::syscall(SYS_fcntl, fd, F_GETFL)); }

// What is wrong with the read, or null.
const char* fault_of(Machine& gpu, CUfileHandle_t handle, uint64_t base, Read read,
                     int64_t buffer_offset) {
  if (!gpu.cufile_open) return "the driver is not open";
  const auto file = gpu.files.find(key(handle));
  const auto buffer = gpu.buffers.find(base);
  if (file == gpu.files.end()) return "the file is not registered";
  if (flags_of(file->second.callers_fd) < 0) return "the file is closed";
  if (buffer == gpu.buffers.end()) return "the address is not a registered base";
  if (read.size <= 0 || read.offset < 0 || buffer_offset < 0) return "a size or offset is wrong";
  if (buffer_offset + read.size > static_cast<int64_t>(buffer->second)) {
    return "the read overruns the registered buffer";
  }
  if (read.offset % kBlock != 0) return "the file offset is misaligned";
  if ((base + buffer_offset) % kBlock != 0) return "the address is misaligned";
  if (read.size % kBlock != 0 && read.offset + read.size != file->second.size) {
    return "the length is misaligned, and the read does not end at the end of the file";
  }
  return nullptr;
}

void wait_for_company(Machine& gpu, std::unique_lock<std::mutex>& lock) {
  int& most = gpu.activity.most_reads_in_flight;
  most = std::max(most, ++gpu.reads_in_flight);
  gpu.read_started.notify_all();
  // The limit only turns a hang into a failure.
  const auto limit = std::chrono::system_clock::now() + std::chrono::seconds(30);
  if (!gpu.read_started.wait_until(lock, limit,
                                   [&] { return most >= gpu.settings.reads_to_gather; })) {
    gpu.settings.reads_to_gather = 0;
  }
}

}  // namespace
}  // namespace gpu_double

using namespace gpu_double;

extern "C" int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  const auto argument = va_arg(rest, long);
  va_end(rest);
  if (command == F_SETFL && (argument & O_DIRECT) != 0) {
    const std::scoped_lock lock(machine().mutex);
    if (machine().settings.refuses_direct) {
      errno = EINVAL;
      return -1;
    }
  }
  return static_cast<int>(::syscall(SYS_fcntl, fd, command, argument));
}

extern "C" int fstatfs(int fd, struct statfs* found) noexcept {
  const auto result = static_cast<int>(::syscall(SYS_fstatfs, fd, found));
  const std::scoped_lock lock(machine().mutex);
  found->f_type = machine().settings.file_system;
  return result;
}

CUfileError_t cuFileGetVersion(int* version) {
  *version = 1140;
  return kSuccess;
}

CUfileError_t cuFileDriverOpen() {
  Machine& gpu = machine();
  const std::scoped_lock lock(gpu.mutex);
  const char* log = std::getenv("CUFILE_LOGFILE_PATH");
  std::ofstream(log != nullptr ? log : "cufile.log") << "opened\n";
  if (!gpu.current_device("cuFileDriverOpen")) return {CU_FILE_DEVICE_NOT_FOUND, CUDA_SUCCESS};
  if (const auto failure = gpu.enter("cuFileDriverOpen")) return failed(*failure);
  if (gpu.settings.closes_input) ::close(STDIN_FILENO);
  gpu.cufile_open = true;
  return kSuccess;
}

CUfileError_t cuFileDriverGetProperties(CUfileDrvProps_t* properties) {
  return in_session("cuFileDriverGetProperties", [&](Machine& gpu, int /*device*/) {
    *properties = {};
    properties->nvfs.dstatusflags = gpu.settings.storage;
    properties->fflags = gpu.settings.features;
    return kSuccess;
  });
}

CUfileError_t cuFileBufRegister(const void* base, size_t size, int /*flags*/) {
  constexpr const char* kCall = "cuFileBufRegister";
  return in_session(kCall, [&](Machine& gpu, int device) {
    if (gpu.memory.on(device, key(base), size) == nullptr) {
      return refuse(kCall, "the buffer is outside this context's allocations");
    }
    if (key(base) % kBlock != 0) return refuse(kCall, "the address is misaligned");
    if (!gpu.buffers.emplace(key(base), size).second) return refuse(kCall, "registered twice");
    int64_t total = 0;
    for (const auto& [start, bytes] : gpu.buffers) total += static_cast<int64_t>(bytes);
    gpu.activity.most_registered_bytes = std::max(gpu.activity.most_registered_bytes, total);
    return kSuccess;
  });
}

CUfileError_t cuFileBufDeregister(const void* base) {
  constexpr const char* kCall = "cuFileBufDeregister";
  return in_session(kCall, [&](Machine& gpu, int /*device*/) {
    return gpu.buffers.erase(key(base)) == 1 ? kSuccess : refuse(kCall, "not a registered base");
  });
}

CUfileError_t cuFileHandleRegister(CUfileHandle_t* handle, CUfileDescr_t* description) {
  constexpr const char* kCall = "cuFileHandleRegister";
  return in_session(kCall, [&](Machine& gpu, int /*device*/) {
    const int fd = description->handle.fd;
    struct stat status{};
    if (description->type != CU_FILE_HANDLE_TYPE_OPAQUE_FD || ::fstat(fd, &status) != 0 ||
        !S_ISREG(status.st_mode)) {
      return refuse(kCall, "not a regular file's descriptor");
    }
    if ((flags_of(fd) & O_DIRECT) == 0) return refuse(kCall, "the file lacks O_DIRECT");
    if ((flags_of(fd) & (O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_APPEND)) != 0) {
      return refuse(kCall, "the file has an unsupported flag");
    }
    for (const auto& [other, file] : gpu.files) {
      if (file.callers_fd == fd) return refuse(kCall, "registered twice");
    }
    // A descriptor without O_DIRECT lets the double read any length into any memory.
    const int own = ::open(("/proc/self/fd/" + std::to_string(fd)).c_str(), O_RDONLY | O_CLOEXEC);
    *handle = from_key<void*>(gpu.next_handle());
    gpu.files.emplace(key(*handle), Handle{fd, own, status.st_size});
    return kSuccess;
  });
}

void cuFileHandleDeregister(CUfileHandle_t handle) {
  constexpr const char* kCall = "cuFileHandleDeregister";
  in_session(kCall, [&](Machine& gpu, int /*device*/) {
    const auto file = gpu.files.extract(key(handle));
    if (!file) return refuse(kCall, "the file is not registered");
    const bool closed = flags_of(file.mapped().callers_fd) < 0;
    ::close(file.mapped().own_fd);
    return closed ? refuse(kCall, "the file was closed first") : kSuccess;
  });
}

ssize_t cuFileRead(CUfileHandle_t handle, void* base, size_t size, off_t offset,
                   off_t buffer_offset) {
  constexpr const char* kCall = "cuFileRead";
  Machine& gpu = machine();
  std::unique_lock lock(gpu.mutex);
  const Read read{offset, static_cast<int64_t>(size)};
  const auto device = gpu.current_device(kCall);
  if (!device) return -CU_FILE_CUDA_DRIVER_ERROR;
  if (const char* fault = fault_of(gpu, handle, key(base), read, buffer_offset)) {
    return -refuse(kCall, fault).err;
  }
  char* target = gpu.memory.on(*device, key(base) + buffer_offset, size);
  if (target == nullptr) return -refuse(kCall, "the buffer is another context's").err;
  if (gpu.streams.touches({target, size})) refuse(kCall, "a queued copy still needs the buffer");
  if (gpu.settings.before_read) gpu.settings.before_read();
  if (const auto failure = gpu.enter(kCall)) {
    errno = failure->error_number;
    return failure->code;
  }
  gpu.activity.reads.push_back(read);
  if (gpu.streams.pending_copies() > 0) gpu.activity.reads_beside_copies++;
  wait_for_company(gpu, lock);

  const int fd = gpu.files.at(key(handle)).own_fd;
  const int64_t wanted = std::min(read.size, gpu.settings.longest_read);
  lock.unlock();
  const ssize_t count = ::pread(fd, target, wanted, offset);
  lock.lock();
  if (count > 0 && gpu.settings.corrupts_reads) target[count - 1] ^= 1;
  gpu.reads_in_flight--;
  return count;
}
