// Put before CUDA source, this lets the host's compiler build it. HOST_KERNEL exports a kernel.
//
// A grid's threads run one after another, so plain arithmetic is atomic. In a kernel with barriers
// each thread has a stack of its own, and runs from one barrier to the next.
#pragma once

#include <assert.h>
#include <cuda_fp16.h>
#include <math.h>
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include <initializer_list>
#include <tuple>
#include <utility>
#include <vector>

#include "double/hosted/kernel.h"

#undef __shared__
#define __device__
#define __host__
#define __global__
#define __constant__
#define __shared__ static
#define __forceinline__ inline

static gpu_double::Extent threadIdx, blockIdx, blockDim, gridDim;

template <typename To, typename From>
To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline float __int_as_float(int bits) { return same_bits<float>(bits); }
inline int __float_as_int(float value) { return same_bits<int>(value); }
inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
inline long long __double_as_longlong(double value) { return same_bits<long long>(value); }

template <typename A, typename B>
auto min(A a, B b) {
  return b < a || a != a ? b : a;
}

template <typename A, typename B>
auto max(A a, B b) {
  return b > a || a != a ? b : a;
}

inline double atomicAdd(double* slot, double value) { return std::exchange(*slot, *slot + value); }
inline long long atomicMax(long long* slot, long long value) {
  return std::exchange(*slot, max(*slot, value));
}

namespace on_host {

struct Thread {
  ucontext_t context;
  bool finished;
  char stack[32 << 10];
};

static ucontext_t scheduler;
static Thread* running;
static const std::function<void()>* body;

static void run_with_barriers(std::vector<Thread>& threads) {
  for (Thread& thread : threads) {
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack, 0, sizeof(thread.stack)};
    thread.context.uc_link = &scheduler;
    thread.finished = false;
    makecontext(&thread.context, [] { (*body)(), running->finished = true; }, 0);
  }
  // The order alternates, so that a missing barrier shows whichever way the data flows.
  for (bool waiting = true, backwards = blockIdx.x % 2; std::exchange(waiting, false);) {
    for (unsigned turn = 0; turn < blockDim.x; turn++) {
      threadIdx.x = backwards ? blockDim.x - 1 - turn : turn;
      running = &threads[threadIdx.x];
      if (!running->finished) swapcontext(&scheduler, &running->context);
      waiting |= !running->finished;
    }
  }
}

static void run(const std::function<void()>& kernel, gpu_double::Extent grid,
                gpu_double::Extent block, bool barriers) {
  gridDim = grid;
  blockDim = block;
  body = &kernel;
  std::vector<Thread> threads(barriers ? block.x : 0);
  for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
    if (barriers) run_with_barriers(threads);
    for (threadIdx.x = 0; !barriers && threadIdx.x < block.x; threadIdx.x++) kernel();
  }
}

template <typename... Parameters>
static std::function<void()> bind(void (*kernel)(Parameters...), void** arguments,
                                  gpu_double::Extent grid, gpu_double::Extent block,
                                  bool barriers) {
  const std::tuple<Parameters...> values{*static_cast<Parameters*>(*arguments++)...};
  return [=] { run([&] { std::apply(kernel, values); }, grid, block, barriers); };
}

}  // namespace on_host

static void __syncthreads() { swapcontext(&on_host::running->context, &on_host::scheduler); }

#define HOST_KERNEL(name, barriers)                                                         \
  extern "C" std::function<void()> launch_##name(void** arguments, gpu_double::Extent grid, \
                                                 gpu_double::Extent block) {                \
    return on_host::bind(name, arguments, grid, block, barriers);                           \
  }
