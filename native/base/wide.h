// Lets a hot loop use AVX2 where the processor has it, in a library that runs on any machine.
#pragma once

#ifdef __x86_64__
#define SAMPLETRACK_WIDE __attribute__((target("avx2")))
#else
#define SAMPLETRACK_WIDE
#endif

namespace sampletrack {

// Whether a function that is marked SAMPLETRACK_WIDE may be called.
inline bool has_wide_vectors() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

}  // namespace sampletrack
