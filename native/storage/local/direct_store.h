// Local files as if they were a bucket's: nothing goes through the page cache, and what is
// prefetched is read into this process's memory. The disk is then several times as fast.
#pragma once

#include "base/buffer_pool.h"
#include "storage/holding_store.h"

namespace sampletrack {

class DirectStore final : public HoldingStore {
 public:
  explicit DirectStore(std::shared_ptr<const Store> source);

  std::unique_ptr<File> open(const char* name, Caching /*caching*/) const override {
    return HoldingStore::open(name, Caching::kDirect);
  }

 private:
  std::shared_ptr<const File> fetch(const char* name, std::span<const Range> ranges) const override;
  void read_unheld(std::span<const Request> requests, Locality locality) const override;

  std::shared_ptr<BufferPool> buffers_;
};

}  // namespace sampletrack
