// Sums in a fixed order, so that the same input gives the same bits.
#pragma once

#include "plan.cuh"

// A sum of squares in fp32 at three scales: one keeps tiny values from vanishing, and one has room
// for the largest. The result uses the finest scale that has not overflowed.
struct SumOfSquares {
  float fine = 0, middle = 0, coarse = 0;

  __device__ void add(float x) {
    const float a = x * 0x1p32f, b = x * 0x1p-16f, c = x * 0x1p-76f;
    fine = __fmaf_rn(a, a, fine);
    middle = __fmaf_rn(b, b, middle);
    coarse = __fmaf_rn(c, c, coarse);
  }

  __device__ double total() const {
    return fine <= FLT_MAX     ? fine * 0x1p-64
           : middle <= FLT_MAX ? middle * 0x1p32
                               : coarse * 0x1p152;
  }
};

// Returns the sum over a warp to each of its threads, all of which must call this.
template <class T>
__device__ T warpSum(T x) {
#pragma unroll
  for (int lane = 16; lane > 0; lane /= 2) x += __shfl_xor_sync(~0u, x, lane);
  return x;
}

// Returns the sum over a block of kThreads to each of its threads, all of which must call this.
__device__ inline double blockSum(double x) {
  __shared__ double ofWarps[kThreads / 32];
  x = warpSum(x);
  __syncthreads();  // An earlier call's readers are done.
  if (threadIdx.x % 32 == 0) ofWarps[threadIdx.x / 32] = x;
  __syncthreads();
  double sum = 0;
#pragma unroll
  for (int warp = 0; warp < kThreads / 32; warp++) sum += ofWarps[warp];
  return sum;
}

// What measureParameters sums over a chunk. Each thread's sums wait in shared memory, where they
// take no registers from an update that does not measure. Mirrors ParameterSquares.java.
struct ChunkSquares {
  enum Sum { kGradient, kWeight, kChange, kSums };

  __device__ static float& own(int sum) {
    __shared__ float ofThreads[kSums][kThreads];
    return ofThreads[sum][threadIdx.x];
  }

  __device__ static void clear() {
    for (int sum = 0; sum < kSums; sum++) own(sum) = 0;
  }

  // All of the block's threads must call this.
  __device__ static void store(double* ofChunks) {
#pragma unroll 1
    for (int sum = 0; sum < kSums; sum++) {
      const double total = blockSum(own(sum));
      if (threadIdx.x == 0) ofChunks[kSums * int64_t{blockIdx.x} + sum] = total;
    }
  }
};

// Sums every stride-th value in the same way.
__device__ inline double blockSum(const double* values, int64_t count, int stride = 1) {
  double sum = 0;
  for (int64_t i = threadIdx.x; i < count; i += kThreads) sum += values[i * stride];
  return blockSum(sum);
}
