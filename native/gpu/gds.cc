#include "gpu/gds.h"

#include <cufile.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>

namespace sampletrack::gpu {
namespace {

// The loader's own search, then NVIDIA's wheels beside DALI or this package, then toolkits.
std::vector<std::string> cufile_candidates() {
  const std::string name = "libcufile.so.0";
  std::vector<std::string> paths{name};
  for (const char* neighbour : {"libdali.so", "libsampletrack.so"}) {
    const std::filesystem::path folder =
        std::filesystem::path(loaded_path(neighbour)).parent_path();
    if (folder.empty()) continue;
    for (const char* wheel : {"cufile", "cu13"}) {
      const std::string path = (folder / "../../nvidia" / wheel / "lib" / name).lexically_normal();
      if (std::ranges::count(paths, path) == 0) paths.push_back(path);
    }
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* toolkit = std::getenv(variable))
      paths.push_back(concat(toolkit, "/lib64/", name));
  }
  paths.push_back("/usr/local/cuda/lib64/" + name);
  return paths;
}

struct CuFile : Library {
  CuFile() : Library("SAMPLETRACK_LIBCUFILE", cufile_candidates()) {}

  decltype(cuFileDriverOpen)* const open = require("cuFileDriverOpen");
  // The plain close is not counted and would shut out DALI's own reader, so it is never called.
  decltype(cuFileDriverOpen)* const close = find("cuFileDriverClose_v2");
  CUfileError_t (*const version)(int*) = find("cuFileGetVersion");
  decltype(cuFileDriverGetProperties)* const properties = require("cuFileDriverGetProperties");
  decltype(cuFileBufRegister)* const register_buffer = require("cuFileBufRegister");
  decltype(cuFileBufDeregister)* const deregister_buffer = require("cuFileBufDeregister");
  decltype(cuFileHandleRegister)* const register_file = require("cuFileHandleRegister");
  decltype(cuFileHandleDeregister)* const deregister_file = require("cuFileHandleDeregister");
  decltype(cuFileRead)* const read = require("cuFileRead");
  mutable std::mutex session_mutex;
};

const CuFile& cufile() {
  try {
    static const CuFile* const loaded = std::make_unique<CuFile>().release();
    return *loaded;
  } catch (const CudaError& error) {
    throw GdsError(concat(error.what(), "; `pip install nvidia-cufile-cu12` provides it"));
  }
}

std::string code_text(int64_t code) {
  const bool known = code > CUFILEOP_BASE_ERR && code < CU_FILE_IO_MAX_ERROR;
  return concat(known ? cufileop_status_error(static_cast<CUfileOpError>(code)) : "unknown error",
                " (cuFile error ", code, ")");
}

void check(CUfileError_t status, const char* call) {
  if (status.err == CU_FILE_SUCCESS) return;
  throw GdsError(concat(call, " failed: ", code_text(status.err),
                        status.err == CU_FILE_CUDA_DRIVER_ERROR
                            ? concat(", with CUDA error ", static_cast<int>(status.cu_err))
                            : ""));
}

void* as_pointer(DevicePointer address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Some cuFile versions close standard input when their driver opens or closes.
class InputKeeper {
 public:
  InputKeeper() = default;
  InputKeeper(const InputKeeper&) = delete;
  InputKeeper& operator=(const InputKeeper&) = delete;
  ~InputKeeper() {
    if (copy_ && ::fcntl(STDIN_FILENO, F_GETFD) < 0) ::dup2(copy_.get(), STDIN_FILENO);
  }

 private:
  Descriptor copy_{::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)};
};

}  // namespace

CuFileInfo describe_cufile() {
  CuFileInfo info{cufile().path()};
  if (cufile().version != nullptr) cufile().version(&info.version);
  return info;
}

GdsSession::GdsSession(const Context& context) {
  const Context::Scope scope(context);
  const std::scoped_lock lock(cufile().session_mutex);
  const InputKeeper keeper;
  const CUfileError_t opened = cufile().open();
  counted_ = opened.err != CU_FILE_DRIVER_ALREADY_OPEN;
  if (counted_) check(opened, "cuFileDriverOpen");
  // The spare room is for a later cuFile that has added fields.
  struct {
    CUfileDrvProps_t known;
    std::byte spare[1024];
  } properties{};
  if (cufile().properties(&properties.known).err != CU_FILE_SUCCESS) return;
  // This path needs no kernel module. Older headers lack CU_FILE_NVME_P2P_SUPPORTED.
  constexpr unsigned kNvmePeerToPeer = 1U << 11;
  const auto& module = properties.known.nvfs;
  direct_path_ = module.major_version != 0 || module.minor_version != 0 ||
                 (module.dstatusflags & kNvmePeerToPeer) != 0;
}

GdsSession::~GdsSession() {  // NOLINT(bugprone-exception-escape): cuFile is loaded by now
  const std::scoped_lock lock(cufile().session_mutex);
  const InputKeeper keeper;
  if (counted_ && cufile().close != nullptr) cufile().close();
}

GdsBuffer::GdsBuffer(int64_t bytes) try
    : memory_(bytes + kBlock), base_(round_up(static_cast<int64_t>(memory_.data()), kBlock)) {
  check(cufile().register_buffer(as_pointer(base_), bytes, 0), "cuFileBufRegister");
} catch (const CudaError& error) {
  // The model may have taken the GPU's memory, and pinned staging needs none.
  throw GdsError(error.what());
}

GdsBuffer::~GdsBuffer() {  // NOLINT(bugprone-exception-escape)
  cufile().deregister_buffer(as_pointer(base_));
}

GdsFile::GdsFile(const File& file) : size_(file.size()) {
  CUfileDescr_t description{};
  description.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD;
  description.handle.fd = file.fd();
  check(cufile().register_file(&handle_, &description), "cuFileHandleRegister");
}

GdsFile::~GdsFile() { cufile().deregister_file(handle_); }  // NOLINT(bugprone-exception-escape)

DevicePointer GdsFile::read(int64_t offset, int64_t count, const GdsBuffer& buffer) const {
  constexpr int kMaxStalls = 8;
  const int64_t start = round_down(offset, kBlock);
  const int64_t needed = offset + count;
  const int64_t end = std::min(round_up(needed, kBlock), size_);
  if (end < needed) throw DataError("it shrank while it was being read");
  for (int64_t at = start, stalls = 0;;) {
    const int64_t got = cufile().read(handle_, as_pointer(buffer.data()), end - at, at, at - start);
    const int code = errno;
    if (got == 0) throw GdsError("cuFileRead returned no data");
    if (got == -1 && code != EINTR) {
      throw GdsError(concat("cuFileRead failed: ", errno_text(code), " (errno ", code, ")"));
    }
    if (got < -1) throw GdsError("cuFileRead failed: " + code_text(-got));
    if (at + got >= needed) return buffer.data() + (offset - start);
    // A short read goes on from its last whole block, which keeps the next one aligned.
    stalls = got < kBlock ? stalls + 1 : 0;
    if (stalls == kMaxStalls) throw GdsError("cuFileRead keeps returning less than one block");
    at += round_down(std::max<int64_t>(got, 0), kBlock);
  }
}

}  // namespace sampletrack::gpu
