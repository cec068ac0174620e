// Bytes in memory that something else keeps.
#pragma once

#include "base/copy.h"
#include "base/source.h"

namespace sampletrack {

class BorrowedSource : public Source {
 public:
  explicit BorrowedSource(std::span<const std::byte> bytes) : bytes_(bytes) {}

  int64_t size() const override { return std::ssize(bytes_); }
  const std::byte* data() const override { return bytes_.data(); }
  void read(int64_t offset, Bytes out) const override {
    require(offset, std::ssize(out));
    copy_to_batch(out.data(), bytes_.data() + offset, std::ssize(out));
  }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace sampletrack
