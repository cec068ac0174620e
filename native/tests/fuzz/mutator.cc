#include "fuzz/mutator.h"

namespace sampletrack::test {

// A little-endian integer of 2, 4 or 8 bytes that is next to a power of two.
std::string Mutator::edge_integer() {
  const size_t width = size_t{2} << below(3);
  const size_t bit = below(8 * width + 1);
  const uint64_t power = bit < 64 ? uint64_t{1} << bit : 0;
  const uint64_t value = power + below(3) - 1;
  return {reinterpret_cast<const char*>(&value), width};
}

std::string Mutator::mutate(const std::vector<std::string>& inputs,
                            const std::vector<std::string>& words) {
  std::string text = inputs[below(inputs.size())];
  for (size_t edits = size_t{1} << below(3); edits > 0; edits--) {
    const size_t at = below(text.size() + 1);
    const size_t length = 1 + below(12);
    const std::string& word = words[below(words.size())];
    const std::string& other = inputs[below(inputs.size())];
    // Most edits keep the length, or every offset in the input would be wrong at once.
    const auto overwrite = [&](const std::string& part) { text.replace(at, part.size(), part); };
    switch (below(12)) {
      case 0:
      case 1: overwrite({static_cast<char>(below(256))}); break;
      case 2:
      case 3: overwrite({static_cast<char>(text[at] ^ 1 << below(8))}); break;
      case 4:
      case 5: overwrite(edge_integer()); break;
      case 6:
      case 7: overwrite(word); break;
      case 8: overwrite(other.substr(below(other.size() + 1), length)); break;
      case 9: text.insert(at, word); break;
      case 10: text.erase(at, length); break;
      default: text.resize(at);
    }
  }
  return text;
}

}  // namespace sampletrack::test
