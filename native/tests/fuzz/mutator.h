// Random edits of the kinds that break binary headers and small grammars.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace sampletrack::test {

class Mutator {
 public:
  explicit Mutator(uint64_t seed) : random_(seed) {}

  // One of `inputs`, with a few edits. `words` are the format's own tokens.
  std::string mutate(const std::vector<std::string>& inputs, const std::vector<std::string>& words);

 private:
  size_t below(size_t limit) { return random_() % limit; }
  std::string edge_integer();

  std::mt19937_64 random_;
};

}  // namespace sampletrack::test
