#include "support/files.h"

#include <zlib.h>

#include <bit>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "base/hash.h"

namespace sampletrack::test {
namespace {

std::string little(uint64_t value, int bytes) {
  std::string out;
  for (int i = 0; i < bytes; i++, value >>= 8) out += static_cast<char>(value);
  return out;
}

std::string raw_deflate(const std::string& text) {
  uLongf size = compressBound(text.size());
  std::string out(size, '\0');
  compress(reinterpret_cast<Bytef*>(out.data()), &size, reinterpret_cast<const Bytef*>(text.data()),
           text.size());
  return out.substr(2, size - 6);  // without zlib's header and checksum
}

}  // namespace

std::string noise(int64_t count, uint64_t seed) {
  std::string out(count + 8, '\0');
  char* data = out.data();
  for (int64_t at = 0; at < count; at += 8) {
    const uint64_t word = mix((seed + 1) * kGoldenRatio + at);
    std::memcpy(data + at, &word, 8);
  }
  out.resize(count);
  return out;
}

std::string npy(std::string_view descr, const Shape& shape, std::string_view data, bool fortran,
                int version) {
  std::string header = concat("{'descr': '", descr,
                              "', 'fortran_order': ", fortran ? "True" : "False", ", 'shape': (");
  for (const int64_t extent : shape) header += concat(extent, ",");
  header += "), }";
  const int width = version == 1 ? 2 : 4;
  while ((8 + width + header.size() + 1) % 128 != 0) header += ' ';
  return concat("\x93NUMPY", little(version, 2), little(header.size() + 1, width), header, "\n",
                data);
}

std::string noisy_npy(std::string_view descr, const Shape& shape, uint64_t seed, bool fortran) {
  const int64_t element_size = std::stoi(std::string(descr.substr(2)));
  return npy(descr, shape, noise(volume(shape) * element_size, seed), fortran);
}

std::string npz(const Members& members, bool deflated, bool zip64) {
  const auto narrow = [zip64](uint64_t value) { return little(zip64 ? UINT32_MAX : value, 4); };
  std::string body;
  std::string directory;
  for (const auto& [name, contents] : members) {
    const std::string stored = deflated ? raw_deflate(contents) : contents;
    const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size());
    const std::string extra = zip64 ? little(1, 2) + little(24, 2) + little(contents.size(), 8) +
                                          little(stored.size(), 8) + little(body.size(), 8)
                                    : "";
    const std::string shared = little(45, 2) + little(0, 2) + little(deflated ? 8 : 0, 2) +
                               little(0, 4) + little(crc, 4) + narrow(stored.size()) +
                               narrow(contents.size()) + little(name.size(), 2) +
                               little(extra.size(), 2);
    directory +=
        concat("PK\1\2", little(45, 2), shared, little(0, 10), narrow(body.size()), name, extra);
    body += concat("PK\3\4", shared, name, extra, stored);
  }
  std::string end;
  if (zip64) {
    end = concat("PK\6\6", little(44, 8), little(45, 2), little(45, 2), little(0, 8),
                 little(members.size(), 8), little(members.size(), 8), little(directory.size(), 8),
                 little(body.size(), 8), "PK\6\7", little(0, 4),
                 little(body.size() + directory.size(), 8), little(1, 4));
  }
  return concat(body, directory, end, "PK\5\6", little(0, 4), little(members.size(), 2),
                little(members.size(), 2), narrow(directory.size()), narrow(body.size()),
                little(0, 2));
}

std::string tar_entry(const std::string& name, const std::string& data, char type) {
  std::string header(512, '\0');
  const auto put = [&header](size_t at, const std::string& text) {
    header.replace(at, text.size(), text);
  };
  put(0, name);
  put(124, concat(std::oct, data.size()));
  put(148, std::string(8, ' ') + type);
  put(257, "ustar");
  put(148, concat(std::oct, std::accumulate(header.begin(), header.end(), 0)));
  return header + data + std::string(-data.size() % 512, '\0');
}

std::string tar(const Members& members) {
  std::string out;
  for (const auto& [name, data] : members) out += tar_entry(name, data);
  return out + std::string(1024, '\0');
}

std::string record(std::string_view data, float label) {
  const std::string magic = little(0xCED7230A, 4);
  const std::string whole =
      concat(little(0, 4), little(std::bit_cast<uint32_t>(label), 4), std::string(16, '\0'), data);
  std::string out;
  size_t start = 0;
  const auto add_part = [&](size_t end, uint64_t kind) {
    out += magic + little(kind << 29 | (end - start), 4) + whole.substr(start, end - start);
    start = end + 4;
  };
  for (size_t at = 0; at + 4 <= whole.size(); at += 4) {
    if (whole.compare(at, 4, magic) == 0) add_part(at, start == 0 ? 1 : 2);
  }
  add_part(whole.size(), start == 0 ? 0 : 3);
  return out + std::string(-out.size() % 4, '\0');
}

std::string numbered(int64_t number, std::string_view ending) {
  return concat(std::to_string(1000 + number).substr(1), ending);
}

std::string_view bytes_of(const Column& column) {
  return {reinterpret_cast<const char*>(column.host.get()), static_cast<size_t>(column.bytes)};
}

void TextSource::read(int64_t offset, Bytes out) const {
  require(offset, std::ssize(out));
  text_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
}

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "sampletrack-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void Scratch::write(const std::string& name, std::string_view contents) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream file(path_ / name, std::ios::binary);
  if (!(file << contents).flush()) throw std::runtime_error("cannot write " + name);
}

void Scratch::truncate(const std::string& name, int64_t size) const {
  std::filesystem::resize_file(path_ / name, size);
}

void Scratch::remove(const std::string& name) const { std::filesystem::remove(path_ / name); }

}  // namespace sampletrack::test
