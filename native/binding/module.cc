#include "binding/binding.h"

NB_MODULE(_native, module) {
  // An iterator that is still alive at exit is no leak.
  nanobind::set_leak_warnings(false);
  module.attr("dali_distribution") = SAMPLETRACK_DALI_DISTRIBUTION;
  module.attr("dali_version") = SAMPLETRACK_DALI_VERSION;
  module.attr("dali_cuda") = SAMPLETRACK_DALI_CUDA;
  sampletrack::bind_dataset(module);
  sampletrack::bind_files(module);
  sampletrack::bind_reader(module);
  sampletrack::bind_gpu(module);
}
