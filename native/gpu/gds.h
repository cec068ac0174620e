// The one place that calls cuFile.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "core/file.h"
#include "gpu/driver.h"

namespace sampletrack::gpu {

// cuFile cannot serve this read. Staging may well be able to.
class GdsError : public std::runtime_error {
 public:
  explicit GdsError(const std::string& message) : std::runtime_error(printable(message)) {}
};

struct CuFileInfo {
  std::string path;
  int version = 0;  // 1140 is 1.14; 0 if the library is too old to say
};

// Loads the library without opening its driver, which is safe with no GPU.
CuFileInfo describe_cufile();

// A reference on cuFile's driver. Taking a Context proves that there is a GPU: with none, opening
// the driver can hang.
class GdsSession {
 public:
  explicit GdsSession(const Context& context);
  GdsSession(const GdsSession&) = delete;
  GdsSession& operator=(const GdsSession&) = delete;
  ~GdsSession();

  // False in compatibility mode, where cuFile makes POSIX reads into a buffer of its own.
  bool has_direct_path() const { return direct_path_; }

 private:
  bool counted_ = false;  // false if cuFile says that somebody else holds the driver open
  bool direct_path_ = false;
};

// Device memory that is aligned to a block and registered.
class GdsBuffer {
 public:
  explicit GdsBuffer(int64_t bytes);
  GdsBuffer(const GdsBuffer&) = delete;
  GdsBuffer& operator=(const GdsBuffer&) = delete;
  ~GdsBuffer();

  DevicePointer data() const { return base_; }

 private:
  DeviceMemory memory_;
  DevicePointer base_;
};

// `file` must be open for direct reads, and must outlive this.
class GdsFile {
 public:
  explicit GdsFile(const File& file);
  GdsFile(const GdsFile&) = delete;
  GdsFile& operator=(const GdsFile&) = delete;
  ~GdsFile();

  // Reads the blocks that hold the range, and returns where the range starts in the buffer, which
  // needs two blocks to spare. The bytes are there on return: cuFileRead belongs to no stream.
  DevicePointer read(int64_t offset, int64_t count, const GdsBuffer& buffer) const;

 private:
  int64_t size_;
  void* handle_ = nullptr;
};

}  // namespace sampletrack::gpu
