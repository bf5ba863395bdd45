// What every kernel file includes first.
#pragma once

#include <cuda_fp16.h>

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

// DESCENT_KERNEL begins a kernel of at most `threads` threads a block, whose one argument is the
// struct `args`:
//   DESCENT_KERNEL(scale, 256, ScaleArgs) { args.x[threadIdx.x] *= args.factor; }
// DESCENT_KERNEL_BOUNDED also limits its registers, so that `blocks` blocks fit a multiprocessor.
#define DESCENT_KERNEL(name, threads, ...)              \
  extern "C" __global__ void __launch_bounds__(threads) \
      name(const __grid_constant__ __VA_ARGS__ args)
#define DESCENT_KERNEL_BOUNDED(name, threads, blocks, ...)      \
  extern "C" __global__ void __launch_bounds__(threads, blocks) \
      name(const __grid_constant__ __VA_ARGS__ args)
