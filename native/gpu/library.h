// A shared library that is loaded on first use, so that machines without it can still read.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "base/error.h"

namespace sampletrack::gpu {

// The driver is missing or has failed.
class CudaError : public std::runtime_error {
 public:
  explicit CudaError(const std::string& message) : std::runtime_error(printable(message)) {}
};

// Where the library with this name was loaded from. Empty if it has not been loaded.
std::string loaded_path(const char* name);

// It is never unloaded: the driver and cuFile leave threads and exit handlers behind.
class Library {
 public:
  // Takes the path in the environment variable if that is set, and otherwise the first candidate
  // that loads. The error lists what was tried.
  Library(const char* variable, const std::vector<std::string>& candidates);

  const std::string& path() const { return path_; }

  // Converts to the function pointer that it initialises.
  struct Symbol {
    void* address;

    template <typename Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol find(const char* name) const;
  Symbol require(const char* name) const;

 private:
  void* handle_ = nullptr;
  std::string path_;
};

}  // namespace sampletrack::gpu
