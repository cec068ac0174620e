#include "gpu/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <memory>

namespace sampletrack::gpu {
namespace {

std::string path_of(void* handle) {
  const link_map* map = nullptr;
  return ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

}  // namespace

std::string loaded_path(const char* name) {
  const std::unique_ptr<void, int (*)(void*)> handle(::dlopen(name, RTLD_LAZY | RTLD_NOLOAD),
                                                     ::dlclose);
  return handle ? path_of(handle.get()) : "";
}

Library::Library(const char* variable, const std::vector<std::string>& candidates) {
  const char* chosen = std::getenv(variable);
  std::string tried;
  for (const auto& name : chosen && *chosen ? std::vector<std::string>{chosen} : candidates) {
    handle_ = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      path_ = path_of(handle_);
      return;
    }
    const std::string why = ::dlerror();
    const bool absent = why.starts_with(name + ": cannot open");
    tried += concat(tried.empty() ? "" : ", ", absent ? name : why);
  }
  throw CudaError(
      concat("cannot load ", candidates[0], " (tried ", tried, "; ", variable, " can name it)"));
}

Library::Symbol Library::find(const char* name) const { return {::dlsym(handle_, name)}; }

Library::Symbol Library::require(const char* name) const {
  const Symbol symbol = find(name);
  if (symbol.address == nullptr)
    throw CudaError(concat(path_, " has no ", name, "; it is too old"));
  return symbol;
}

}  // namespace sampletrack::gpu
