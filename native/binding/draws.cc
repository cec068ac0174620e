// The samplers' arithmetic.
#include <numeric>

#include "binding/binding.h"
#include "order/portable.h"

namespace sampletrack {
namespace {

template <typename T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename T>
std::span<T> span_of(const Vector<T>& vector) {
  return {vector.data(), vector.size()};
}

// Returns the distinct texts as they first appear, and writes each label's place among them.
std::optional<nb::list> number_texts(const nb::iterable& labels, const Vector<uint32_t>& out) {
  constexpr size_t kRecent = 1 << 13;
  const nb::dict places;
  // Labels are usually a few objects, many times over.
  std::vector<std::pair<nb::object, uint32_t>> recent(kRecent);
  std::span<uint32_t> left = span_of(out);
  for (const nb::handle label : labels) {
    auto& [known, place] = recent[reinterpret_cast<uintptr_t>(label.ptr()) / 16 % kRecent];
    if (!known.is(label)) {
      if (!nb::isinstance<nb::str>(label)) return std::nullopt;
      // A subclass, such as an enum, may hash and print as something other than its text.
      const nb::object own = nb::steal(PyUnicode_FromObject(label.ptr()));
      if (!own) throw nb::python_error();
      PyObject* found = PyDict_GetItem(places.ptr(), own.ptr());
      place = found != nullptr ? PyLong_AsSize_t(found) : places.size();
      if (found == nullptr) places[own] = place;
      known = nb::borrow(label);
    }
    if (left.empty()) return std::nullopt;
    std::exchange(left, left.subspan(1))[0] = place;
  }
  return left.empty() ? std::optional(places.keys()) : std::nullopt;
}

// A stable argsort of numbers under `count`. Returns where each starts in it, and then the end.
template <typename Number>
std::vector<int64_t> sort_by_counting(const Vector<const Number>& given, size_t count,
                                      const Vector<int64_t>& out) {
  const std::span numbers = span_of(given);
  if (out.size() != numbers.size()) throw ArgumentError("the lengths differ");
  std::vector<int64_t> edges(count + 1);
  for (const Number number : numbers) {
    if (number >= count) throw ArgumentError("a number is out of range");
    edges[number + size_t{1}]++;
  }
  std::partial_sum(edges.begin(), edges.end(), edges.begin());
  std::vector<int64_t> next = edges;
  int64_t* order = out.data();
  for (int64_t i = 0; const Number number : numbers) order[next[number]++] = i++;
  return edges;
}

template <typename... Numbers>
void bind_sorts(nb::module_& module) {
  (module.def("sort_by_counting", &sort_by_counting<Numbers>, "numbers"_a.noconvert(), "count"_a,
              "out"_a.noconvert(), Unlocked()),
   ...);
}

}  // namespace

void bind_draws(nb::module_& module) {
  bind_sorts<uint8_t, uint16_t, uint32_t, uint64_t>(module);
  module.def("number_texts", &number_texts, "labels"_a, "out"_a.noconvert());
  module.def(
      "log_in_place", [](const Vector<double>& values) { portable_log(span_of(values)); },
      "values"_a.noconvert(), Unlocked());
  module.def(
      "exp_in_place", [](const Vector<double>& values) { portable_exp(span_of(values)); },
      "values"_a.noconvert(), Unlocked());
  nb::class_<RunningTotal>(module, "RunningTotal")
      .def(
          "__init__",
          [](RunningTotal* self, const Vector<const double>& totals) {
            std::construct_at(self, span_of(totals));
          },
          "totals"_a.noconvert(), nb::keep_alive<1, 2>())
      .def(
          "find",
          [](const RunningTotal& self, const Vector<const double>& targets) {
            std::vector<int64_t> places(targets.size());
            {
              const ReleasedGil unlocked;
              self.find(span_of(targets), places);
            }
            return to_array(std::move(places), 'i');
          },
          "targets"_a);
}

}  // namespace sampletrack
