// A library that speeds something up where the machine has it.
#pragma once

#include <dlfcn.h>

#include <cstdlib>

namespace sampletrack {

// It is never unloaded.
class OptionalLibrary {
 public:
  explicit OptionalLibrary(const char* name) : handle_(::dlopen(name, RTLD_NOW)) {}
  // The environment's `variable` may name another file.
  OptionalLibrary(const char* name, const char* variable)
      : OptionalLibrary(first_of(std::getenv(variable), name)) {}

  // Null if the library or the function is missing.
  template <typename Function>
  Function* find(const char* name) const {
    return handle_ != nullptr ? reinterpret_cast<Function*>(::dlsym(handle_, name)) : nullptr;
  }

 private:
  static const char* first_of(const char* chosen, const char* usual) {
    return chosen != nullptr && *chosen != 0 ? chosen : usual;
  }

  void* handle_;
};

}  // namespace sampletrack
