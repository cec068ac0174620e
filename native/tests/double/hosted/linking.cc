// How libraries that were built for the real driver and runtime come to call the double.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <string>

#include "double/machine.h"

#ifdef __x86_64__
constexpr bool kKnownProcessor = true;
#else
constexpr bool kKnownProcessor = false;
#endif

using namespace gpu_double;

namespace {

constexpr uintptr_t kPage = 4096;

// A function with no body fails, so that nothing passes because the double did nothing.
CUresult unmodelled(const char* name) {
  const std::scoped_lock lock(machine().mutex);
  machine().violation(name, "the double does not model this function");
  return CUDA_ERROR_NOT_SUPPORTED;
}

// `instruction` is an x86-64 move of a 64-bit constant into a register.
std::string load(const char* instruction, const void* value) {
  return instruction + std::string(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string jump_to(const void* target) { return load("\x49\xBB", target) + "\x41\xFF\xE3"; }

bool write_code(void* at, const std::string& code) {
  const uintptr_t page = key(at) / kPage * kPage;
  const int access = PROT_READ | PROT_WRITE | PROT_EXEC;
  if (::mprotect(from_key<void*>(page), key(at) + code.size() - page, access) != 0) return false;
  code.copy(static_cast<char*>(at), code.size());
  return true;
}

void* stub_for(const std::string& name) {
  struct Stub {
    char code[32];
  };
  static auto& stubs = *std::make_unique<std::map<std::string, Stub>>().release();
  const std::scoped_lock lock(machine().mutex);
  auto& [kept, stub] = *stubs.try_emplace(name).first;
  write_code(stub.code,
             load("\x48\xBF", kept.c_str()) + jump_to(reinterpret_cast<void*>(unmodelled)));
  return stub.code;
}

}  // namespace

extern "C" void* gpu_double_function(const char* name) {
  static void* const self = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  for (const char* version : {"_v2", ""}) {
    if (void* found = ::dlsym(self, (std::string(name) + version).c_str())) return found;
  }
  return stub_for(name);
}

// Overwrites the start of a statically linked runtime function, in this process's memory alone.
extern "C" bool gpu_double_redirect(void* function, const char* name) {
  return kKnownProcessor && write_code(function, jump_to(gpu_double_function(name)));
}

CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* status) {
  *function = gpu_double_function(name);
  if (status != nullptr) *status = CU_GET_PROC_ADDRESS_SUCCESS;
  return CUDA_SUCCESS;
}

#undef cuGetProcAddress
extern "C" CUresult cuGetProcAddress(const char* name, void** function, int version,
                                     cuuint64_t flags) {
  return cuGetProcAddress_v2(name, function, version, flags, nullptr);
}

// cuFile does not start unless the driver exports these.
#define UNMODELLED(name)                   \
  CUresult absent_##name() __asm__(#name); \
  CUresult absent_##name() { return unmodelled(#name); }

UNMODELLED(cuCtxEnablePeerAccess)
UNMODELLED(cuEventElapsedTime)
UNMODELLED(cuIpcCloseMemHandle)
UNMODELLED(cuIpcGetEventHandle)
UNMODELLED(cuIpcGetMemHandle)
UNMODELLED(cuIpcOpenEventHandle)
UNMODELLED(cuIpcOpenMemHandle_v2)
UNMODELLED(cuMemAllocManaged)
UNMODELLED(cuMemGetHandleForAddressRange)
UNMODELLED(cuMemcpyPeer)
UNMODELLED(cuMemcpyPeerAsync)
UNMODELLED(cuStreamWaitValue32)
UNMODELLED(cuStreamWaitValue32_v2)
UNMODELLED(cuStreamWriteValue32)
UNMODELLED(cuStreamWriteValue32_v2)
