#include "order/checkpoint.h"

#include <sstream>

#include "base/error.h"

namespace sampletrack {
namespace {

constexpr int kVersion = 1;

}  // namespace

std::string seed_text(int64_t seed) {
  return seed == Checkpoint::kNoShuffle ? "shuffle=False" : concat("seed=", seed);
}

std::string Checkpoint::serialize() const {
  return "sampletrack " + std::to_string(kVersion) + " seed " + std::to_string(seed) + " size " +
         std::to_string(size) + " fingerprint " + fingerprint + " epoch " +
         std::to_string(cursor.epoch) + " position " + std::to_string(cursor.position) + " end";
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
  in >> word >> saved.seed >> word >> saved.size >> word >> saved.fingerprint >> word >>
      saved.cursor.epoch >> word >> saved.cursor.position;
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
  return std::nullopt;
}

}  // namespace sampletrack
