#include "storage/access.h"

#include <utility>

#include "storage/cache/cached_store.h"
#include "storage/local/direct_store.h"

namespace sampletrack {

std::shared_ptr<const Store> accessed(const std::shared_ptr<const Store>& store,
                                      const AccessOptions& access, bool has_partners) {
  const auto holding = [&](std::shared_ptr<const Store> source) -> std::shared_ptr<const Store> {
    if (!access.holds_blocks || !store->is_remote()) return source;
    return std::make_shared<HoldingStore>(std::move(source));
  };
  if (access.holds_direct) return std::make_shared<DirectStore>(store);
  if (!access.cache) return holding(store);
  CacheOptions options = *access.cache;
  options.follows_changes &= !has_partners;
  auto cached = std::make_shared<CachedStore>(*store, std::move(options));
  // A hit makes no request, so nothing else would show that the files' versions are out of date.
  if (access.listing_is_old && !cached->is_empty()) store->refresh();
  return holding(std::move(cached));
}

}  // namespace sampletrack
