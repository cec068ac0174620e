#include "formats/libdeflate.h"

#include <memory>

#include "base/optional_library.h"

namespace sampletrack {
namespace {

// These five have been the same since its first release.
struct Libdeflate {
  using Inflate = int(void*, const void*, size_t, void*, size_t, size_t*);
  using Checksum = uint32_t(uint32_t, const void*, size_t);

  const OptionalLibrary library{"libdeflate.so.0", "SAMPLETRACK_LIBDEFLATE"};
  void* (*const create)() = library.find<void*()>("libdeflate_alloc_decompressor");
  void (*const destroy)(void*) = library.find<void(void*)>("libdeflate_free_decompressor");
  Inflate* const inflate = library.find<Inflate>("libdeflate_deflate_decompress");
  Inflate* const inflate_zlib = library.find<Inflate>("libdeflate_zlib_decompress");
  Checksum* const checksum = library.find<Checksum>("libdeflate_crc32");
};

const Libdeflate& libdeflate() {
  static const Libdeflate loaded;
  return loaded;
}

bool fills(Libdeflate::Inflate* inflate, std::span<const std::byte> in, Bytes out) {
  const Libdeflate& own = libdeflate();
  thread_local const std::unique_ptr<void, void (*)(void*)> state(own.create(), own.destroy);
  return state && inflate(state.get(), in.data(), in.size(), out.data(), out.size(), nullptr) == 0;
}

}  // namespace

bool has_libdeflate() {
  const Libdeflate& own = libdeflate();
  return own.create && own.destroy && own.inflate && own.inflate_zlib && own.checksum;
}

uint32_t libdeflate_checksum(uint32_t crc, std::span<const std::byte> bytes) {
  return libdeflate().checksum(crc, bytes.data(), bytes.size());
}

bool inflate_at_once(std::span<const std::byte> deflated, Bytes out, uint32_t crc) {
  return fills(libdeflate().inflate, deflated, out) && libdeflate_checksum(0, out) == crc;
}

bool inflate_zlib_at_once(std::span<const std::byte> stream, Bytes out) {
  return has_libdeflate() && fills(libdeflate().inflate_zlib, stream, out);
}

}  // namespace sampletrack
