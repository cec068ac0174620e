// How one reader reaches a store's files.
#pragma once

#include <memory>
#include <optional>

#include "storage/cache/cache_options.h"
#include "storage/store.h"

namespace sampletrack {

struct AccessOptions {
  Caching caching = Caching::kCached;
  bool may_map = true;
  // For a caller who reads one sample at a time: what is too large to hold decoded is streamed.
  bool may_stream = false;
  // A file up to this size is read whole with its header, which saves opening it twice.
  int64_t slurp_bytes = 32 << 10;
  std::optional<CacheOptions> cache = std::nullopt;
  // Whether the files were listed some time before.
  bool listing_is_old = false;
  bool holds_blocks = false;
  // With that: local files bypass the page cache, whatever `caching` is.
  bool holds_direct = false;
};

// The store as `access` sees it. `has_partners` says that a sample lies in several files.
std::shared_ptr<const Store> accessed(const std::shared_ptr<const Store>& store,
                                      const AccessOptions& access, bool has_partners);

}  // namespace sampletrack
