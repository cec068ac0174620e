// A list of file names in one allocation, so that a million of them stay small.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace sampletrack {

class Names {
 public:
  void add(std::string_view name) {
    starts_.push_back(text_.size());
    text_.append(name).push_back('\0');
  }

  void reserve(size_t count, size_t bytes) {
    starts_.reserve(count);
    text_.reserve(bytes);
  }

  int64_t size() const { return std::ssize(starts_); }
  bool empty() const { return starts_.empty(); }
  const char* operator[](int64_t index) const { return text_.data() + starts_[index]; }
  // All of them, with a zero byte after each.
  std::string_view text() const { return text_; }

  // By bytes, whatever the locale.
  void sort() {
    std::ranges::sort(starts_, [this](size_t a, size_t b) {
      return std::strcmp(text_.data() + a, text_.data() + b) < 0;
    });
  }

 private:
  std::string text_;
  std::vector<size_t> starts_;
};

}  // namespace sampletrack
