// Class numbers, and how text becomes them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sampletrack {

struct Labels {
  std::vector<int64_t> values;
  // By number. Empty if the labels were numbers to begin with.
  std::vector<std::string> classes;
};

// As a spreadsheet may write one, such as "3", "+3", "3.0", "3,5" or "3e+00".
bool is_number(std::string_view text);

// A spreadsheet leaves one where a formula failed, or where it took an id for a formula.
bool is_error_value(std::string_view cell);

// If every label is a whole number, those are the classes. If not, they are numbered in sorted
// order, with the Unicode forms of one text as one class.
class LabelTexts {
 public:
  // `place` is what an error calls it by.
  void add(std::string_view text, int64_t place);
  void reserve(size_t count) { values_.reserve(count); }
  bool has(std::string_view text) const;

  // Throws DataError where numbers are mixed with what is probably a slip or a gap.
  Labels finish(const std::function<std::string(int64_t place)>& describe);

 private:
  struct Text {
    int64_t number;  // in the order of appearance
    int64_t first_place;
    int64_t count = 0;
  };

  bool are_numbers(const std::function<std::string(int64_t)>& describe) const;
  Labels as_numbers(const std::function<std::string(int64_t)>& describe);
  Labels as_classes();

  // Plain integers, which may all differ, are kept as they are, and other texts by their number.
  std::vector<int64_t> values_;
  std::vector<bool> is_text_;
  std::map<std::string, Text, std::less<>> texts_;
};

}  // namespace sampletrack
