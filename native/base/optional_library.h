// A library that speeds something up where the machine has it.
#pragma once

#include <dlfcn.h>

namespace sampletrack {

// It is never unloaded.
class OptionalLibrary {
 public:
  explicit OptionalLibrary(const char* name) : handle_(::dlopen(name, RTLD_NOW)) {}

  // Null if the library or the function is missing.
  template <typename Function>
  Function* find(const char* name) const {
    return handle_ != nullptr ? reinterpret_cast<Function*>(::dlsym(handle_, name)) : nullptr;
  }

 private:
  void* handle_;
};

}  // namespace sampletrack
