#include "formats/zstd.h"

#include <memory>

#include "base/optional_library.h"

namespace sampletrack {
namespace {

struct Libzstd {
  using Decompress = size_t(void*, void*, size_t, const void*, size_t);

  const OptionalLibrary library{"libzstd.so.1"};
  void* (*const create)() = library.find<void*()>("ZSTD_createDCtx");
  size_t (*const destroy)(void*) = library.find<size_t(void*)>("ZSTD_freeDCtx");
  Decompress* const decompress = library.find<Decompress>("ZSTD_decompressDCtx");
};

}  // namespace

bool unzstd_at_once(std::span<const std::byte> frames, Bytes out) {
  static const Libzstd own;
  if (!own.create || !own.destroy || !own.decompress) return false;
  thread_local const std::unique_ptr<void, size_t (*)(void*)> state(own.create(), own.destroy);
  // An error's code is no possible size.
  return state && own.decompress(state.get(), out.data(), out.size(), frames.data(),
                                 frames.size()) == out.size();
}

}  // namespace sampletrack
