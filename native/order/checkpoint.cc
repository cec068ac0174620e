#include "order/checkpoint.h"

#include <sstream>

#include "base/error.h"

namespace sampletrack {
namespace {

// Version 2 adds the subset. Without one, version 1 is written, which earlier releases can read.
constexpr int kVersion = 2;

std::string subset_text(const std::string& identity) {
  if (identity.empty()) return "no subset";
  const size_t dash = identity.find('-');
  return printable(concat("a subset of ", identity.substr(0, dash), " samples (",
                          identity.substr(dash + 1), ")"));
}

}  // namespace

std::string seed_text(int64_t seed) {
  return seed == Checkpoint::kNoShuffle ? "shuffle=False" : concat("seed=", seed);
}

std::string Checkpoint::serialize() const {
  return "sampletrack " + std::to_string(subset.empty() ? 1 : kVersion) + " seed " +
         std::to_string(seed) + " size " + std::to_string(size) + " fingerprint " + fingerprint +
         (subset.empty() ? "" : " subset " + subset) + " epoch " + std::to_string(cursor.epoch) +
         " position " + std::to_string(cursor.position) + " end";
}

Checkpoint Checkpoint::parse(std::string_view text) {
  std::istringstream in{std::string(text)};
  std::string word;
  int version = 0;
  if (in >> word >> version && word == "sampletrack" && version > kVersion) {
    throw ArgumentError("the checkpoint has format version ", version, " and this release reads ",
                        "up to version ", kVersion, "; upgrade dali_sampletrack");
  }
  Checkpoint saved;
  in >> word >> saved.seed >> word >> saved.size >> word >> saved.fingerprint;
  if (version > 1) in >> word >> saved.subset;
  in >> word >> saved.cursor.epoch >> word >> saved.cursor.position;
  if (!in || saved.serialize() != text) {
    throw ArgumentError("the checkpoint is damaged, or is not from a reader of fn.sampletrack: \"",
                        text.substr(0, 160), "\"");
  }
  return saved;
}

std::optional<std::string> Checkpoint::mismatch(const Checkpoint& current) const {
  if (seed != current.seed) {
    return concat("it was saved with ", seed_text(seed), ", and this reader has ",
                  seed_text(current.seed), "; resume with the same seed");
  }
  if (size != current.size || fingerprint != current.fingerprint) {
    return concat("it is of another dataset: it has ", size, " samples and fingerprint ",
                  printable(fingerprint), ", and this reader has ", current.size,
                  " samples and fingerprint ", current.fingerprint);
  }
  if (subset != current.subset) {
    return concat("it was saved with ", subset_text(subset), ", and this reader has ",
                  subset_text(current.subset), "; resume with the same indices in the same order");
  }
  return std::nullopt;
}

}  // namespace sampletrack
