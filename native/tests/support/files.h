// Datasets on disk, and the bytes of the files that make them up.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "array/array.h"
#include "base/source.h"
#include "reading/batch.h"

namespace sampletrack::test {

std::string noise(int64_t count, uint64_t seed);

// `descr` is NumPy's, such as "<f4". The data starts at byte 128 if the header fits.
std::string npy(std::string_view descr, const Shape& shape, std::string_view data,
                bool fortran = false, int version = 1);
std::string noisy_npy(std::string_view descr, const Shape& shape, uint64_t seed,
                      bool fortran = false);

using Members = std::vector<std::pair<std::string, std::string>>;
std::string npz(const Members& members, bool deflated, bool zip64 = false);

// A ustar header and its padded data; and a whole archive.
std::string tar_entry(const std::string& name, const std::string& data, char type = '0');
std::string tar(const Members& members);

// A RecordIO record with one label, split wherever MXNet would split it.
std::string record(std::string_view data, float label);

// "007.npy", which sorts as 7 does.
std::string numbered(int64_t number, std::string_view ending = ".npy");

// Of a column with no deferred samples.
std::string_view bytes_of(const Column& column);

class TextSource : public Source {
 public:
  explicit TextSource(std::string text) : text_(std::move(text)) {}

  int64_t size() const override { return std::ssize(text_); }
  void read(int64_t offset, Bytes out) const override;

 private:
  std::string text_;
};

// A new folder under TMPDIR.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path() const { return path_; }

  // In place, if the file exists. It creates the folders in the name.
  void write(const std::string& name, std::string_view contents) const;
  void truncate(const std::string& name, int64_t size) const;
  void remove(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

}  // namespace sampletrack::test
