#include "formats/npy/stack_layout.h"

#include <memory>

#include "array/gather.h"
#include "base/paths.h"
#include "formats/npy/stored_array.h"
#include "formats/other_kind.h"

namespace sampletrack {

std::string shapes_name(std::string_view values_name) {
  if (fold_extension(values_name).ends_with(".npy")) values_name.remove_suffix(4);
  return std::string(values_name) + ".shapes.npy";
}

StackLayout::StackLayout(const Store& store, const char* name, std::string_view member) {
  const std::shared_ptr<const File> file = open_file(store, name);
  const StoredArray array = open_array(file, member);
  whole_ = array.view;
  version_ = file->version();
  deflated_ = array.deflated;
  const size_t rank = whole_.numpy_shape().size();
  if (rank == 0) throw MemberError(array.member.name, "it is a single value, so it has no rows");
  rows_ = whole_.shape[0];
  shapes_name_ = shapes_name(name);
  if (array.archived || !store.has(shapes_name_)) return;
  if (rank != 1) {
    throw DataError(shapes_name_, " lies beside it, so it should hold the samples' values end to ",
                    "end, but its shape is ", shape_text(whole_.shape));
  }
  try {
    read_shapes(store);
  } catch (const DataError& error) {
    throw DataError("its table of shapes, ", shapes_name_, ": ", error.what());
  }
}

void StackLayout::read_shapes(const Store& store) {
  const std::shared_ptr<const File> file = open_file(store, shapes_name_.c_str());
  const StoredArray table = open_array(file, "");
  const Shape& shape = table.view.shape;
  if (table.archived || table.view.dtype != DType{'i', 8} || shape.size() != 2 || shape[1] < 1 ||
      shape[1] > int64_t{kMaxRank}) {
    throw DataError("it should be an (N, ndim) int64 array with ndim from 1 to ", kMaxRank,
                    ", but it is ", shape_text(shape), " ", table.view.dtype.name());
  }
  rows_ = shape[0];
  rank_ = shape[1];
  shapes_.resize(volume(shape));
  gather(*file, table.view, Box::whole(shape), 0, reinterpret_cast<std::byte*>(shapes_.data()));
  file->require_unchanged();
  shapes_version_ = file->version();

  const int64_t value_size = whole_.strides[0];
  int64_t total = 0;
  offsets_.reserve(rows_);
  for (int64_t i = 0; i < rows_ && total <= whole_.bytes(); i++) {
    offsets_.push_back(total);
    total += checked_bytes(std::span(shapes_).subspan(i * rank_, rank_), value_size);
  }
  if (total != whole_.bytes()) {
    throw DataError("its shapes add up to ", total > whole_.bytes() ? "at least " : "",
                    total / value_size, " values, but there are ", whole_.shape[0]);
  }
}

View StackLayout::row(int64_t index) const {
  if (is_uniform()) return whole_.row(index);
  const auto extents = std::span(shapes_).subspan(index * rank_, rank_);
  Shape shape(extents.begin(), extents.end());
  if (whole_.dtype.complex) shape.push_back(2);
  Shape strides = c_strides(shape, whole_.dtype.size);
  return {whole_.dtype, whole_.swapped, std::move(shape), std::move(strides),
          whole_.offset + offsets_[index]};
}

bool StackLayout::shapes_are_current(const Store& store) const {
  return is_uniform() || store.version(shapes_name_.c_str()) == shapes_version_;
}

void StackLayout::require_current(const Store& store) const {
  if (shapes_are_current(store)) return;
  throw DataError("its table of shapes changed while it was being read");
}

}  // namespace sampletrack
