// The samplers' arithmetic.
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

}  // namespace

void bind_draws(nb::module_& module) {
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
