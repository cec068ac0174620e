#include "formats/npy/element.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace sampletrack {
namespace {

// NumPy's other spellings of the types that we read.
constexpr auto kAliases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"?", "b1"},         {"bool", "b1"},   {"b", "i1"},        {"int8", "i1"},
    {"B", "u1"},         {"uint8", "u1"},  {"h", "i2"},        {"int16", "i2"},
    {"H", "u2"},         {"uint16", "u2"}, {"i", "i4"},        {"int32", "i4"},
    {"I", "u4"},         {"uint32", "u4"}, {"l", "i8"},        {"q", "i8"},
    {"int", "i8"},       {"int64", "i8"},  {"L", "u8"},        {"Q", "u8"},
    {"uint64", "u8"},    {"e", "f2"},      {"half", "f2"},     {"float16", "f2"},
    {"f", "f4"},         {"single", "f4"}, {"float32", "f4"},  {"d", "f8"},
    {"double", "f8"},    {"float", "f8"},  {"float64", "f8"},  {"F", "c8"},
    {"complex64", "c8"}, {"D", "c16"},     {"complex", "c16"}, {"complex128", "c16"},
});

constexpr auto kCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"f4", {'f', 4}},
    {"u1", {'u', 1}},
    {"i8", {'i', 8}},
    {"f8", {'f', 8}},
    {"f2", {'f', 2}},
    {"i1", {'i', 1}},
    {"i2", {'i', 2}},
    {"i4", {'i', 4}},
    {"u2", {'u', 2}},
    {"u4", {'u', 4}},
    {"u8", {'u', 8}},
    {"b1", {'b', 1}},
    {"c8", {'f', 4, true}},
    {"c16", {'f', 8, true}},
});

constexpr auto kRefused = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"O", " (object; pickles are never loaded)"},
    {"U", " (str)"},
    {"S", " (bytes)"},
    {"V", " (void)"},
    {"f16", " (longdouble, float128)"},
    {"c32", " (clongdouble, complex256)"},
});

std::string_view plain_code(std::string_view descr) {
  if (descr.find_first_of("<>=|") == 0) descr.remove_prefix(1);
  for (const auto& [alias, meaning] : kAliases) {
    if (descr == alias) return meaning;
  }
  return descr;
}

std::optional<DType> tensor_type(std::string_view code) {
  for (const auto& [known, dtype] : kCodes) {
    if (code == known) return dtype;
  }
  const std::string_view base = code.substr(0, code.find('['));
  const bool is_date = base == "M8" || base == "datetime64";
  if (!is_date && base != "m8" && base != "timedelta64") return std::nullopt;
  DType dtype{'i', 8, false, {is_date ? 'M' : 'm'}};
  code.remove_prefix(std::min(code.size(), base.size() + 1));
  code.substr(0, code.find(']')).copy(&dtype.time[1], dtype.time.size() - 1);
  return dtype;
}

}  // namespace

void refuse_dtype(std::string_view descr, std::string_view what) {
  throw DataError("its dtype ", descr.substr(0, 120), what,
                  " has no tensor type; save it as bool, ",
                  "an integer, float16, float32, float64, complex64 or complex128");
}

void refuse_element(std::string_view descr) {
  const std::string_view code = plain_code(descr);
  if (code == "V1" || code == "f1" || code == "V2") {
    throw DataError("its dtype ", descr, " (void) has no tensor type; if it is ",
                    code == "V2" ? R"(bfloat16, read its bits with dtype="uint16")"
                                 : R"(an 8-bit float, read its bits with dtype="uint8")");
  }
  for (const auto& [prefix, what] : kRefused) {
    if (code.starts_with(prefix)) refuse_dtype(descr, what);
  }
  refuse_dtype(descr, "");
}

Element Element::of(std::string_view descr) {
  Element element{std::string(descr), std::nullopt};
  const std::string_view code = plain_code(descr);
  if (const auto dtype = tensor_type(code)) {
    element.dtype = dtype;
    element.size = dtype->size * (dtype->complex ? 2 : 1);
    element.swapped = descr.starts_with('>') && dtype->size > 1;
    return element;
  }
  const auto count = code.find_first_of("USVfc") == 0 ? to_integer(code.substr(1)) : std::nullopt;
  if (count && *count >= 0 && *count <= INT32_MAX) element.size = *count * (code[0] == 'U' ? 4 : 1);
  return element;
}

Element Element::read_as(std::string_view wanted) const {
  if (wanted.empty() || size < 0) {
    if (!dtype) refuse_element(descr);
    return *this;
  }
  Element other = of(wanted).read_as("");
  if (other.size != size) {
    const std::string own = dtype ? dtype->name() : descr;
    throw DataError("its header says ", own, ", which takes ", size, " byte(s), and dtype is ",
                    other.dtype.value_or(DType()).name(), ", which takes ", other.size,
                    "; dtype reads the bits as they are, so convert with fn.cast, and give None ",
                    "for a field that needs no dtype");
  }
  // Only a number has a byte order of its own.
  if (dtype) other.swapped = swapped && other.dtype.value_or(DType()).size > 1;
  return other;
}

View Element::view(Shape shape, Shape strides, int64_t offset) const {
  View view{dtype.value_or(DType()), swapped, std::move(shape), std::move(strides), offset};
  if (view.dtype.complex) {
    view.shape.push_back(2);
    view.strides.push_back(view.dtype.size);
  }
  return view;
}

}  // namespace sampletrack
