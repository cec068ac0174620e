// A deflated archive member, seen as its inflated bytes.
#pragma once

#include <memory>
#include <mutex>

#include "core/source.h"
#include "core/zip.h"

namespace sampletrack {

// Reading forwards goes on from the last read, and reading backwards starts over. The checksum is
// verified by the read that reaches the end.
class InflatingSource : public Source {
 public:
  InflatingSource(std::shared_ptr<const Source> archive, ZipMember member);
  ~InflatingSource() override;

  int64_t size() const override { return member_.size; }
  void read(int64_t offset, Bytes out) const override;

 private:
  class Stream;

  std::shared_ptr<const Source> archive_;
  ZipMember member_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Stream> stream_;
};

}  // namespace sampletrack
