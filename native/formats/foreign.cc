#include "formats/foreign.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/paths.h"

namespace sampletrack {
namespace {

using namespace std::string_view_literals;

struct Kind {
  std::string_view name;
  std::string_view loader;       // what turns it into arrays
  std::string_view advice = {};  // for a file that needs something else
  bool is_data = true;

  std::string cause(std::string_view wanted = "a .npy file") const {
    return concat("it is ", name, ", not ", wanted, "; ",
                  loader.empty() ? std::string(advice)
                                 : concat("read it with ", loader, ", and save its arrays with ",
                                          "np.save or dali_sampletrack.pack"));
  }
};

struct Signature {
  std::string_view magic;
  Kind format;
  size_t offset = 0;

  bool is_in(std::string_view start) const {
    return start.size() > offset && start.substr(offset).starts_with(magic);
  }
};

constexpr Kind kHdf5{"an HDF5 file", "", "convert it with `sampletrack pack`, which uses h5py"};
constexpr Kind kTorch{"a PyTorch file", "torch.load"};
constexpr Kind kZarr{"a Zarr store", "",
                     "convert it with `sampletrack pack`, which uses zarr.open"};
constexpr Kind kPickle{"a pickle", "pickle.load if you trust it"};
constexpr Kind kNetCdf{"a NetCDF file", "xarray"};
constexpr Kind kTiff{"a TIFF image", "tifffile"};
constexpr Kind kNifti{"a NIfTI image", "nibabel"};
constexpr Kind kWebPage{"a web page", "", "the download failed, so fetch the data again", false};
constexpr std::string_view kDecompress = "decompress it first";
constexpr std::string_view kAsBytes =
    "read such files with Dataset.from_files or fn.sampletrack.file_reader, for DALI to decode";

// The first that fits wins.
constexpr auto kSignatures = std::to_array<Signature>({
    {"MATLAB 7.3 MAT", {"a MATLAB 7.3 (HDF5) file", "h5py"}},
    {"MATLAB 5.0 MAT", {"a MATLAB file", "scipy.io.loadmat"}},
    {"\x89HDF\r\n\x1A\n", kHdf5},
    {"\x89HDF\r\n\x1A\n", kHdf5, 512},
    {"CDF\1", kNetCdf},
    {"CDF\2", kNetCdf},
    {"CDF\5", kNetCdf},
    {"\x80\2\x8A\x0A\x6C\xFC\x9C\x46", kTorch},
    {"\0\0\0\0{\""sv, {"a safetensors file", "safetensors.numpy.load_file"}, 4},
    {"b2frame\0"sv, {"a Blosc2 file", "blosc2.open"}, 2},
    {"PAR1\x15", {"a Parquet file", "pyarrow"}},
    {"ARROW1\0"sv, {"an Arrow file", "pyarrow"}},
    {"SQLite format 3\0"sv, {"an SQLite database", "sqlite3"}},
    {"\x0A\x23\xD7\xCE", {"an MXNet RecordIO file", "", "read it with Dataset.from_recordio"}},
    {"\xDE\xC0\xEF\xBE",
     {"an LMDB database", "", "read it with DALI, and SourceIndex.from_lmdb"},
     16},
    {"\x89PNG\r\n", {"a PNG image", "", kAsBytes}},
    {"\xFF\xD8\xFF", {"a JPEG image", "", kAsBytes}},
    {"WEBPVP8", {"a WebP image", "", kAsBytes}, 8},
    {"II*\0"sv, kTiff},
    {"MM\0*"sv, kTiff},
    {"II+\0\x08\0"sv, kTiff},
    {"WAVE", {"a WAV recording", "", kAsBytes}, 8},
    {"fLaC\0"sv, {"a FLAC recording", "", kAsBytes}},
    {"DICM", {"a DICOM file", "pydicom"}, 128},
    {"n+1\0"sv, kNifti, 344},
    {"n+2\0"sv, kNifti, 4},
    {"SIMPLE  =", {"a FITS file", "astropy.io.fits"}},
    {"ustar", {"a tar archive", "", "read it with Dataset.from_webdataset, or extract it"}, 257},
    {"\x1F\x8B\x08", {"a gzip file", "", kDecompress}},
    {"1AY&SY", {"a bzip2 file", "", kDecompress}, 4},
    {"\xFD\x37zXZ", {"an xz file", "", kDecompress}},
    {"\x28\xB5\x2F\xFD", {"a Zstandard file", "", kDecompress}},
    {"\0\5\x16\7"sv, {"macOS's metadata about another file", "", "leave it out", false}},
    {"version https://git-lfs",
     {"a Git LFS pointer", "", "fetch the data with `git lfs pull`", false}},
    {"<!DOCTYPE html", kWebPage},
    {"<!doctype html", kWebPage},
    {"<html", kWebPage},
});

// Protocols 0 and 1 have no mark, so they show only in how arrays and usual containers begin.
constexpr std::array kOldPickles{
    "cnumpy.core."sv, "cnumpy._core."sv, "ccopy_reg\n"sv, "ccollections\n"sv, "dp0\n"sv, "dp1\n"sv,
    "lp0\n"sv,        "lp1\n"sv,         "}q\0"sv,        "}q\1"sv,           "]q\0"sv,  "]q\1"sv};

bool is_pickle(std::string_view start) {
  const std::string_view first = start.substr(std::min(start.find_first_not_of('('), start.size()));
  if (std::ranges::any_of(kOldPickles, [&](auto old) { return first.starts_with(old); }))
    return true;
  // Two bytes would also fit raw data now and then, so the first instruction must be a usual one.
  return start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 &&
         "\x95\x8C}]()cX"sv.find(start[2]) != std::string_view::npos;
}

// Text in any encoding soon has a line break or a tab, unless it is a row of numbers or JSON.
bool is_unbroken_noise(std::string_view start) {
  if (start.find_first_of("\t\n\r") != std::string_view::npos) return false;
  // An escape adds three characters, and `start` may end with three bytes of a cut character.
  if (printable(start).size() > start.size() + 9) return true;
  return std::ssize(start) >= kTellingBytes && !start.starts_with("{\"") &&
         start.find_first_not_of("0123456789+-.,; []eEnaif") != std::string_view::npos;
}

std::optional<Kind> foreign_kind(std::string_view start) {
  for (const Signature& signature : kSignatures) {
    if (signature.is_in(start)) return signature.format;
  }
  return is_pickle(start) ? std::optional(kPickle) : std::nullopt;
}

}  // namespace

std::optional<std::string> foreign_format(std::string_view start) {
  const auto kind = foreign_kind(start);
  return kind ? std::optional(kind->cause()) : std::nullopt;
}

// Among thousands of files of tokens, one may well start with a few bytes of some magic. So a
// short one counts only if the name does not say that the file holds bare values.
std::optional<std::string> why_not_headerless(std::string_view start, std::string_view name) {
  constexpr std::array kBare{""sv, ".bin"sv, ".raw"sv, ".dat"sv, ".npy"sv, ".tok"sv, ".tokens"sv};
  constexpr size_t kSureBytes = 5;
  const auto is_sure = [start](const Signature& one) {
    return one.magic.size() >= kSureBytes && one.is_in(start);
  };
  const auto kind = foreign_kind(start);
  const bool named_bare = std::ranges::count(kBare, lowered(extension_of(name))) > 0;
  if (!kind || (named_bare && std::ranges::none_of(kSignatures, is_sure))) return std::nullopt;
  return kind->cause("bare values");
}

std::string why_not(std::string_view wanted, std::string_view start) {
  if (const auto kind = foreign_kind(start)) return kind->cause(wanted);
  if (start.starts_with("PK\3\4")) return concat("it is a zip archive, not ", wanted);
  return concat("it is not ", wanted, ": it starts with \"", start.substr(0, 12), "\"");
}

std::optional<std::string> stands_for_data(std::string_view start, std::string_view name) {
  const auto kind = foreign_kind(start);
  if (!kind || kind->is_data || lowered(extension_of(name)).starts_with(".htm")) return {};
  return kind->cause("data");
}

std::optional<std::string> foreign_container(std::string_view file_name) {
  if (file_name == "data.pkl") return kTorch.cause();
  const bool zarr = file_name == ".zarray" || file_name == ".zgroup" || file_name == "zarr.json";
  return zarr ? std::optional(kZarr.cause()) : std::nullopt;
}

std::string why_not_npy(std::string_view start) {
  if (const auto known = foreign_format(start)) return *known;
  return concat("it is not a .npy file: it starts with \"", start.substr(0, 12), "\"; if it holds ",
                is_binary(start) ? "raw bytes, as np.fromfile reads them, give their dtype="
                                 : "numbers as text, read them with np.loadtxt, and save the "
                                   "array with np.save");
}

bool is_binary(std::string_view start) {
  return is_unbroken_noise(start) || std::ranges::any_of(start, [](char c) {
           return static_cast<uint8_t>(c) < ' ' &&
                  "\t\n\f\r\x1A"sv.find(c) == std::string_view::npos;
         });
}

}  // namespace sampletrack
