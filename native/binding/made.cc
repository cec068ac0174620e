// Copies a Python source's items into a slot, each before the source is called again.
#include <cstring>

#include "binding/binding.h"

namespace sampletrack {
namespace {

// An object's bytes, if they lie end to end in C order.
class Exported {
 public:
  Exported(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), &view, flags) != 0) throw nb::python_error();
  }
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;
  ~Exported() { PyBuffer_Release(&view); }

  Py_buffer view{};
};

class Packer {
 public:
  // `forms` has each field's dtype and number of axes. `fitted(field, value)` makes a C array of
  // that form, and `room(bytes)` gives the slot's memory, with what was written so far.
  Packer(const nb::list& forms, nb::callable fitted, nb::callable room, int64_t width)
      : fitted_(std::move(fitted)), room_(std::move(room)), width_(width) {
    for (const nb::handle form : forms) {
      const nb::object dtype = form[0];
      const int axes = nb::cast<int>(form[1]);
      const auto is = [&](const char* name) { return axes == 0 && dtype.equal(nb::str(name)); };
      fields_.push_back({dtype, dtype.attr("type"), axes, is("int64"), is("float64")});
    }
  }

  void add(const nb::tuple& values) {
    for (size_t i = 0; i < fields_.size(); i++) {
      const size_t end = places_.size() + width_;
      places_.push_back(size_);
      const nb::object value = values[i];
      if (!write_as_it_is(fields_[i], value)) write_array(Exported(fitted_(i, value), PyBUF_ND));
      places_.resize(end);
    }
  }

  // In place of what that item had got to.
  void add_fault(int64_t item, int64_t cause) {
    places_.resize(item * fields_.size() * width_);
    for (size_t i = 0; i < fields_.size(); i++) {
      places_.push_back(-1 - cause);
      places_.resize(places_.size() + width_ - 1);
    }
  }

  // Writes the places after the values. Returns the values' bytes, and how many places there are.
  std::pair<int64_t, int64_t> finish() {
    const int64_t values_bytes = size_;
    write(places_.data(), std::ssize(places_) * int64_t{sizeof(int64_t)});
    slot_.reset();
    return {values_bytes, std::ssize(places_)};
  }

 private:
  struct Field {
    nb::object dtype;
    nb::object scalar_type;
    int axes;
    bool takes_int;
    bool takes_float;
  };

  bool write_as_it_is(const Field& field, nb::handle value) {
    if (field.takes_int && PyLong_CheckExact(value.ptr())) {
      int overflow = 0;
      const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
      if (overflow == 0) write(&number, sizeof number);
      return overflow == 0;
    }
    if (field.takes_float && PyFloat_CheckExact(value.ptr())) {
      const double number = PyFloat_AsDouble(value.ptr());
      write(&number, sizeof number);
      return true;
    }
    const bool is_array = value.type().is(array_type_) && value.attr(dtype_name_).is(field.dtype);
    if (!is_array && !value.type().is(field.scalar_type)) return false;
    const Exported array(value, PyBUF_STRIDES);
    if (array.view.ndim != field.axes || PyBuffer_IsContiguous(&array.view, 'C') == 0) return false;
    write_array(array);
    return true;
  }

  void write_array(const Exported& array) {
    places_.insert(places_.end(), array.view.shape, array.view.shape + array.view.ndim);
    write(array.view.buf, array.view.len);
  }

  void write(const void* data, int64_t bytes) {
    if (!slot_ || bytes > slot_->view.len - size_) {
      slot_.emplace(room_(size_ + bytes), PyBUF_WRITABLE);
    }
    std::memcpy(static_cast<std::byte*>(slot_->view.buf) + size_, data, bytes);
    size_ += bytes;
  }

  nb::object array_type_ = nb::module_::import_("numpy").attr("ndarray");
  nb::object dtype_name_ = nb::steal(PyUnicode_InternFromString("dtype"));
  nb::callable fitted_;
  nb::callable room_;
  int64_t width_;
  std::vector<Field> fields_;
  std::optional<Exported> slot_;
  std::vector<int64_t> places_;  // as in Made
  int64_t size_ = 0;
};

}  // namespace

void bind_made(nb::module_& module) {
  nb::class_<Packer>(module, "Packer")
      .def(nb::init<const nb::list&, nb::callable, nb::callable, int64_t>(), "forms"_a, "fitted"_a,
           "room"_a, "width"_a)
      .def("add", &Packer::add)
      .def("add_fault", &Packer::add_fault, "item"_a, "cause"_a)
      .def("finish", &Packer::finish);
}

}  // namespace sampletrack
