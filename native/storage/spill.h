// A source that is quick only forwards, such as a deflated member, made quick in any order.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "base/source.h"

namespace sampletrack {

// The first read that goes backwards copies the stream to a file in TMPDIR, which has no name and
// so cannot be left behind. Where that fails, it warns once and goes on with the stream.
class SpillingSource : public Source {
 public:
  SpillingSource(std::shared_ptr<const Source> stream, std::string name)
      : stream_(std::move(stream)), name_(std::move(name)) {}

  int64_t size() const override { return stream_->size(); }
  void read(int64_t offset, Bytes out) const override;

 private:
  const Source& source_for(int64_t offset, int64_t count) const;

  std::shared_ptr<const Source> stream_;
  std::string name_;
  mutable std::mutex mutex_;
  mutable int64_t position_ = 0;
  mutable bool tried_ = false;
  mutable std::unique_ptr<const Source> copy_;
};

}  // namespace sampletrack
