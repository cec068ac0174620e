#include "storage/local/direct_store.h"

#include <algorithm>
#include <cstring>

#include "base/blocks.h"
#include "base/fork.h"

namespace sampletrack {
namespace {

// Some ranges of one version of a file, which need its descriptor no longer.
class FetchedRanges final : public File {
 public:
  FetchedRanges(const File& file, std::span<const Range> wanted, BufferPool& buffers)
      : version_(file.version()), ranges_(merged(wanted, file.size(), 0)) {
    for (Range& range : ranges_) {
      range = {
          range.offset / kBlock * kBlock,
          std::min(round_up(range.end(), kBlock), file.size()) - range.offset / kBlock * kBlock};
      bytes_ += round_up(range.count, kBlock);
    }
    buffer_ = buffers.take(bytes_);
    std::byte* out = buffer_.get();
    for (Range& range : ranges_)
      range.out = std::exchange(out, out + round_up(range.count, kBlock));
    file.serve({nullptr, &version_, ranges_});
  }

  const Version& version() const override { return version_; }
  bool is_unchanged() const override { return true; }
  int64_t bytes_in_memory() const override { return bytes_; }

  const std::byte* in_memory(const Range& wanted) const override {
    const auto found = std::ranges::lower_bound(ranges_, wanted.end(), {}, &Range::end);
    if (found == ranges_.end() || found->offset > wanted.offset) return nullptr;
    return found->out + (wanted.offset - found->offset);
  }

  void read(int64_t offset, Bytes out) const override {
    require(offset, std::ssize(out));
    if (out.empty()) return;
    const std::byte* bytes = in_memory({offset, std::ssize(out)});
    if (bytes == nullptr) throw std::logic_error("a range was read that had not been fetched");
    std::memcpy(out.data(), bytes, out.size());
  }

 private:
  Version version_;
  std::vector<Range> ranges_;
  int64_t bytes_ = 0;
  Buffer buffer_;
};

}  // namespace

// Each part of a concatenation has a store, and together they must not keep more idle blocks.
DirectStore::DirectStore(std::shared_ptr<const Store> source) : HoldingStore(std::move(source)) {
  constexpr size_t kMostIdle = 64;
  buffers_ = per_process<SharedBufferPool>().get(kMostIdle);
}

std::shared_ptr<const File> DirectStore::fetch(const char* name,
                                               std::span<const Range> ranges) const {
  return std::make_shared<FetchedRanges>(*source().open(name, Caching::kDirect), ranges, *buffers_);
}

void DirectStore::read_unheld(std::span<const Request> requests, Locality /*locality*/) const {
  for (const Request& request : requests)
    source().open(request.name, Caching::kDirect)->serve(request);
}

}  // namespace sampletrack
