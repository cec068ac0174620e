#include "formats/npy/header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include "formats/foreign.h"

namespace sampletrack {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

[[noreturn]] void refuse_dtype(std::string_view descr, std::string_view what) {
  throw DataError("its dtype ", descr.substr(0, 120), what,
                  " has no tensor type; save it as bool, ",
                  "an integer, float16, float32, float64, complex64 or complex128");
}

// Parses the part of Python's literal syntax that a header may use. np.lib.format.open_memmap
// writes the repr of whatever it is given, so the reprs of NumPy's scalars and of usual shapes
// count too.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : whole_(text), rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        header.descr = descr();
      } else if (key == "fortran_order") {
        header.fortran_order = boolean();
      } else if (key == "shape") {
        header.shape = shape();
      } else {
        fail("it has an unknown key");
      }
      if (!accept(",") && !rest_.starts_with('}')) fail("a comma is missing");
    }
    skip_space();
    if (!rest_.empty()) fail("text follows the dictionary");
    if (!header.descr || !header.fortran_order || !header.shape) fail("a key is missing");
    return header;
  }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    const std::string_view text = whole_.substr(0, whole_.find_last_not_of(" \n") + 1);
    throw DataError("its header is damaged (", why, "): ", text.substr(0, 120));
  }

  void skip_until(size_t position) { rest_.remove_prefix(std::min(position, rest_.size())); }

  void skip_space() {
    for (;;) {
      skip_until(rest_.find_first_not_of(" \t\r\n\f"));
      if (!rest_.starts_with('#')) return;
      skip_until(rest_.find('\n'));
    }
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(concat("expected ", token));
  }

  std::string_view string() {
    accept("u");
    const bool quoted = rest_.starts_with('\'') || rest_.starts_with('"');
    const size_t end = quoted ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) fail("expected a string");
    const std::string_view value = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return value;
  }

  std::string_view descr() {
    skip_space();
    if (rest_.starts_with('[') || rest_.starts_with('(')) {
      refuse_dtype(rest_.substr(0, rest_.find(", 'fortran_order'")), " (structured)");
    }
    const bool wrapped = accept("np.str_(");
    const std::string_view text = string();
    if (wrapped) expect(")");
    return text;
  }

  bool boolean() {
    if (accept("True") || accept("np.True_") || accept("1")) return true;
    if (accept("False") || accept("np.False_") || accept("0")) return false;
    fail("expected True or False");
  }

  // Takes "np.int64(", or the like for another integer type.
  bool accept_integer_type() {
    if (!accept("np.")) return false;
    accept("u");
    for (const std::string_view type : {"int8(", "int16(", "int32(", "int64(", "longlong("}) {
      if (accept(type)) return true;
    }
    fail("the shape is not a tuple of sizes");
  }

  // An array's repr ends with its dtype, unless that is the default.
  void close_wrapper() {
    if (accept(",")) {
      expect("dtype=");
      skip_until(rest_.find(')'));
    }
    expect(")");
  }

  int64_t extent() {
    const bool wrapped = accept("array(") || accept_integer_type();
    accept("+");
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc() || value < 0) fail("the shape is not a tuple of sizes");
    rest_.remove_prefix(end - rest_.begin());
    accept("L");
    if (wrapped) close_wrapper();
    return value;
  }

  Shape shape() {
    const bool wrapped = accept("torch.Size(") || accept("array(");
    const std::string_view close = accept("[") ? "]" : ")";
    if (close == ")") expect("(");
    Shape extents;
    while (!accept(close)) {
      extents.push_back(extent());
      if (!accept(",") && !rest_.starts_with(close)) fail("the shape is not a tuple of sizes");
    }
    if (wrapped) close_wrapper();
    return extents;
  }

  std::string_view whole_;
  std::string_view rest_;
};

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
    {"M", " (datetime64)"},
    {"m", " (timedelta64)"},
    {"V", " (void)"},
    {"f16", " (longdouble, float128)"},
    {"c32", " (clongdouble, complex256)"},
});

void set_dtype(std::string_view descr, View& view) {
  std::string_view code = descr;
  if (code.find_first_of("<>=|") == 0) code.remove_prefix(1);
  for (const auto& [alias, meaning] : kAliases) {
    if (code == alias) code = meaning;
  }
  for (const auto& [known, dtype] : kCodes) {
    if (code != known) continue;
    view.dtype = dtype;
    view.swapped = descr.starts_with('>') && dtype.size > 1;
    return;
  }
  for (const auto& [prefix, what] : kRefused) {
    if (code.starts_with(prefix)) refuse_dtype(descr, what);
  }
  refuse_dtype(descr, "");
}

View to_view(const Header& header) {
  View view;
  set_dtype(header.descr.value_or(""), view);
  view.shape = header.shape.value_or(Shape());
  if (view.shape.size() > kMaxRank) {
    throw DataError("it has ", view.shape.size(), " dimensions, and the limit is ", kMaxRank);
  }
  const int64_t element_size = view.dtype.size * (view.dtype.complex ? 2 : 1);
  checked_bytes(view.shape, element_size);
  if (header.fortran_order.value_or(false)) {
    view.strides = c_strides(Shape(view.shape.rbegin(), view.shape.rend()), element_size);
    std::ranges::reverse(view.strides);
  } else {
    view.strides = c_strides(view.shape, element_size);
  }
  if (view.dtype.complex) {
    view.shape.push_back(2);
    view.strides.push_back(view.dtype.size);
  }
  return view;
}

}  // namespace

View read_npy_header(const Source& source, int64_t start, int64_t length) {
  constexpr int64_t kUsualHeader = 128;
  std::string text = source.read_string(start, std::min(length, kUsualHeader));
  if (text.empty()) throw DataError("it is empty; it may be an unfinished copy");
  if (!text.starts_with(kMagic) && !kMagic.starts_with(text)) {
    throw DataError(why_not_npy(source.read_string(start, std::min(length, kTellingBytes))));
  }
  const auto require_header = [length](int64_t needed) {
    if (length >= needed) return;
    throw DataError("it is truncated: it ends after ", length,
                    " bytes, inside its header; it may be an unfinished copy");
  };
  require_header(12);
  const int major = static_cast<uint8_t>(text[6]);
  if (major < 1 || major > 3 || text[7] != 0) {
    throw DataError("it has .npy format version ", major, ".", int{static_cast<uint8_t>(text[7])},
                    "; versions 1.0, 2.0 and 3.0 are known");
  }
  const int64_t prefix = major == 1 ? 10 : 12;
  const int64_t dictionary =
      major == 1 ? little_endian<uint16_t>(text, 8) : little_endian<uint32_t>(text, 8);
  if (dictionary > kMaxHeaderBytes) {
    throw DataError("its header takes ", dictionary, " bytes, and the limit is ", kMaxHeaderBytes);
  }
  const int64_t header_size = prefix + dictionary;
  require_header(header_size);
  if (header_size > std::ssize(text)) {
    text += source.read_string(start + std::ssize(text), header_size - std::ssize(text));
  }
  View view = to_view(HeaderParser(std::string_view(text).substr(prefix, dictionary)).parse());
  view.offset = start + header_size;
  if (view.bytes() > length - header_size) {
    throw DataError("it is truncated: the header promises ", view.bytes(),
                    " bytes of data but the file holds ", length - header_size,
                    "; it may be an unfinished copy");
  }
  return view;
}

}  // namespace sampletrack
