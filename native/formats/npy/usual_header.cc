#include "formats/npy/usual_header.h"

#include <charconv>

namespace sampletrack {
namespace {

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

bool take_extent(std::string_view& text, int64_t& extent) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), extent);
  const bool is_plain = error == std::errc() && extent > 0 && text[0] != '0';
  text.remove_prefix(end - text.begin());
  return is_plain;
}

}  // namespace

UsualHeader::UsualHeader(const Exemplar& exemplar)
    : dtype_(exemplar.view.dtype), rank_(exemplar.view.shape.size() - size_t{dtype_.complex}) {
  constexpr std::string_view kBefore = "', 'fortran_order': False, 'shape': (";
  const std::string_view header = exemplar.header;
  const size_t at = header.find(kBefore);
  if (at == std::string_view::npos) return;
  start_ = header.substr(0, at + kBefore.size());
  std::array<int64_t, kMaxRank + 1> shape{};
  if (!read(header, exemplar.view.bytes(), shape.data())) start_ = {};
}

bool UsualHeader::read(std::string_view header, int64_t bytes, int64_t* shape) const {
  if (!skip(header, start_)) return false;
  int64_t total = dtype_.complex ? 2 * dtype_.size : dtype_.size;
  for (size_t axis = 0; axis < rank_; axis++) {
    if (axis > 0 && !skip(header, ", ")) return false;
    if (!take_extent(header, shape[axis])) return false;
    if (__builtin_mul_overflow(total, shape[axis], &total)) return false;
  }
  if (dtype_.complex) shape[rank_] = 2;
  return total == bytes && skip(header, rank_ == 1 ? ",), }" : "), }") && header.ends_with('\n') &&
         header.find_first_not_of(' ') == header.size() - 1;
}

}  // namespace sampletrack
