#include "binding/binding.h"
#include "formats/libdeflate.h"
#include "storage/remote/cloud.h"

NB_MODULE(_native, module) {
  using namespace sampletrack;
  // An iterator that is still alive at exit is no leak.
  nanobind::set_leak_warnings(false);
  module.attr("cxx11_abi") = _GLIBCXX_USE_CXX11_ABI;
  module.attr("dali_version") = SAMPLETRACK_DALI_VERSION;
  module.attr("dali_cuda") = SAMPLETRACK_DALI_CUDA;
  const nanobind::exception<StoreError> fault(module, "StoreError", PyExc_RuntimeError);
  const nanobind::exception<AccessDenied> denied(module, "AccessDenied", fault);
  bind_notices(module);
  module.def("has_busy_threads", [] { return ReleasedGil::count > 0; });
  module.def(
      "set_cloud_command",
      [](const std::vector<nanobind::bytes>& words) { set_cloud_command(texts(words)); },
      nanobind::arg("words"));
  module.def("hurry_cloud_requests", &hurry_cloud_requests);
  module.def("has_libdeflate", &has_libdeflate);
  bind_probe(module);
  bind_files(module);
  bind_describe(module);
  bind_units(module);
  bind_dataset(module);
  bind_records(module);
  bind_made(module);
  bind_sequences(module);
  bind_reader(module);
  bind_draws(module);
  bind_feed(module);
  bind_padding(module);
  bind_gpu(module);
}
