// A file that is read through a mapping, which costs no system call for each small row.
#pragma once

#include "storage/local/local_file.h"

namespace sampletrack {

// Touching a mapped page that the file has lost raises SIGBUS. A handler turns that into an error
// of read(), and passes every other SIGBUS on to the handler that was there before.
class MappedFile final : public Source {
 public:
  // Throws DataError if the file cannot be mapped.
  explicit MappedFile(const LocalFile& file) : MappedFile(file.fd(), file.size()) {}
  // `size` may leave room for the file to grow.
  MappedFile(int fd, int64_t size);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() override;

  // Whether read() may be called on this thread. Ask before each run of reads: once the program
  // installs a SIGBUS handler of its own, it is left in place and mappings must not be used.
  static bool is_guarded();

  int64_t size() const override { return size_; }
  void read(int64_t offset, Bytes out) const override;
  void read_ranges(std::span<const Range> ranges, Purpose purpose = Purpose::kForABatch) const;

 private:
  int64_t size_;
  std::byte* data_;
};

}  // namespace sampletrack
