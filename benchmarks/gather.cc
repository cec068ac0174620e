// The warm limit of the races: samples copied into a batch, with no checks and no consumer.
#include <unistd.h>

#include <cstdint>
#include <cstring>

// Each of `spans` is an offset and a size in `file`, or in `mapping` unless that is null. Batches
// overwrite each other in `batch`. Returns whether every read was whole.
extern "C" bool gather(int file, const char* mapping, const int64_t* spans, int64_t count,
                       int64_t batch_size, char* batch) {
  char* out = batch;
  for (int64_t i = 0; i < count; i++) {
    const int64_t offset = spans[2 * i], size = spans[2 * i + 1];
    if (i % batch_size == 0) out = batch;
    if (mapping != nullptr) {
      std::memcpy(out, mapping + offset, size);
    } else if (pread(file, out, size, offset) != size) {
      return false;
    }
    out += size;
  }
  return true;
}
