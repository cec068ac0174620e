// What the parts of the Python binding share. Paths and names cross as bytes, since they need not
// be UTF-8.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

#include "base/interrupt.h"
#include "binding/released_gil.h"
#include "reading/reader_spec.h"

namespace sampletrack {

namespace nb = nanobind;
using nb::literals::operator""_a;
using Array = nb::ndarray<nb::numpy>;
using Unlocked = nb::call_guard<ReleasedGil>;

// Releases the GIL for long work, which Ctrl-C can end wherever it calls allow_interrupt().
class Interruptible {
 public:
  Interruptible() : scope_(is_main_thread() ? check_signals : nullptr) {}

 private:
  // Only that one runs handlers, and another must not ask for the GIL while Python shuts down.
  // Asking Python which it is would run bytecode, where a daemon thread can be ended.
  static bool is_main_thread() { return ::syscall(SYS_gettid) == ::getpid(); }

  static void check_signals() {
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

  InterruptScope scope_;
  ReleasedGil unlocked_;
};

// A native owner of a store. One that nanobind made would need the GIL to be dropped.
struct OpenStore {
  std::shared_ptr<const Store> store;
};

void bind_describe(nb::module_& module);
void bind_units(nb::module_& module);
void bind_records(nb::module_& module);
void bind_made(nb::module_& module);
void bind_sequences(nb::module_& module);
void bind_dataset(nb::module_& module);
void bind_notices(nb::module_& module);
void bind_probe(nb::module_& module);
void bind_files(nb::module_& module);
void bind_reader(nb::module_& module);
void bind_draws(nb::module_& module);
void bind_feed(nb::module_& module);
void bind_padding(nb::module_& module);
void bind_gpu(nb::module_& module);

// From keyword arguments by the operator's names. A reader also takes batch_size and num_threads.
DatasetSpec dataset_spec(const nb::dict& arguments);
ReaderSpec reader_spec(const nb::dict& arguments);
// Less those that describe its data.
std::vector<std::string> reader_argument_names();

// The indices, `valid` and the positions, the next epoch and position, and the slots that were
// dealt.
nb::tuple step_tuple(KeptStep kept);

// For a dataset that has no files of its own to look into.
inline Part part_of(Description description) {
  Problems problems(false);
  const AccessOptions access{.may_stream = true};
  return {std::make_shared<Catalog>(std::move(description), access, problems)};
}

inline std::string text(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline std::vector<std::string> texts(const std::vector<nb::bytes>& given) {
  std::vector<std::string> all(given.size());
  std::ranges::transform(given, all.begin(), text);
  return all;
}
inline nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// An array of `data`, which lives inside `owner`.
template <typename Owner>
Array to_array(std::unique_ptr<Owner> owner, void* data, const DType& dtype, const Shape& shape) {
  using Code = nb::dlpack::dtype_code;
  Code code = dtype.kind == 'i' ? Code::Int : Code::UInt;
  if (dtype.kind == 'f') code = Code::Float;
  if (dtype.kind == 'b') code = Code::Bool;
  const std::vector<size_t> extents(shape.begin(), shape.end());
  const nb::capsule keeper(owner.release(), [](void* pointer) noexcept {
    std::default_delete<Owner>()(static_cast<Owner*>(pointer));
  });
  const nb::dlpack::dtype type{static_cast<uint8_t>(code), static_cast<uint8_t>(dtype.size * 8), 1};
  return {data, extents.size(), extents.data(), keeper, nullptr, type};
}

inline Array array_of(const Buffer& buffer, const DType& dtype, const Shape& shape) {
  return to_array(std::make_unique<Buffer>(buffer), buffer.get(), dtype, shape);
}

inline Shape with_first(int64_t first, std::span<const int64_t> rest) {
  Shape shape{first};
  shape.insert(shape.end(), rest.begin(), rest.end());
  return shape;
}

using Numbers = nb::ndarray<const int64_t, nb::c_contig, nb::device::cpu>;

inline std::vector<int64_t> vector_of(const Numbers& array) {
  return {array.data(), array.data() + array.size()};
}

using ConstIndices = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// With no counts, each is 1. The arrays must outlive the result.
inline Runs runs_of(const ConstIndices& starts, const std::optional<ConstIndices>& counts) {
  if (counts && counts->size() != starts.size()) throw ArgumentError("a run needs a count");
  return [first = starts.data(), size = starts.size(),
          count = counts ? counts->data() : nullptr](const RunVisitor& visit) {
    for (size_t i = 0; i < size; i++) visit({first[i], count != nullptr ? count[i] : 1});
  };
}

template <typename T>
Array to_array(std::vector<T> values, char kind, const std::optional<Shape>& given = {}) {
  auto owner = std::make_unique<std::vector<T>>(std::move(values));
  T* data = owner->data();
  const Shape shape = given.value_or(Shape{std::ssize(*owner)});
  return to_array(std::move(owner), data, {kind, sizeof(T)}, shape);
}

}  // namespace sampletrack
