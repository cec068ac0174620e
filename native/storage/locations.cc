#include "storage/locations.h"

#include <utility>

#include "base/paths.h"
#include "base/registry.h"
#include "storage/local/local_store.h"

namespace sampletrack {
namespace {

Registry<StoreOpener>& stores() {
  static Registry<StoreOpener> registry;
  return registry;
}

std::optional<std::string_view> scheme_of(std::string_view location) {
  const size_t end = location.find("://");
  if (end == std::string_view::npos || location.find('/') != end + 1) return std::nullopt;
  return location.substr(0, end);
}

[[noreturn]] void refuse_scheme(std::string_view location, std::string_view scheme) {
  throw ArgumentError(location, ": ", scheme, ":// paths are not supported; copy or mount the ",
                      "data, or use one of DALI's own readers");
}

}  // namespace

bool register_store(const std::string& scheme, StoreOpener open) {
  stores().add(scheme, std::move(open));
  return true;
}

void require_served(std::string_view location) {
  const auto scheme = scheme_of(location);
  if (scheme && !stores().find(*scheme)) refuse_scheme(location, *scheme);
  if (location.find('\0') != std::string_view::npos) {
    throw ArgumentError(location, ": a path cannot hold a zero byte");
  }
}

void require_name(std::string_view name) {
  require_served(name);
  if (scheme_of(name)) throw ArgumentError(name, ": give this name relative to file_root");
}

std::shared_ptr<const Store> open_store(const std::string& location) {
  const auto scheme = scheme_of(location);
  if (!scheme) return std::make_shared<LocalStore>(location);
  const auto open = stores().find(*scheme);
  if (!open) refuse_scheme(location, *scheme);
  return (*open)(location);
}

// A local name may be any path, so errors need not tell a missing folder from a missing file.
StoredAt::StoredAt(const std::string& location) {
  const size_t start = scheme_of(location) ? base_of(location) : 0;
  store = open_store(start == 0 ? "." : location.substr(0, start));
  name = location.substr(start);
}

}  // namespace sampletrack
