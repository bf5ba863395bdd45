// Reading a gradient, which is fp32 or in its weight's type, and the stages before the norm.
#pragma once

#include "halves.cuh"
#include "pack.cuh"

// Unscales, and clips by value. The result is NaN if the raw value is not finite, which the clip
// would otherwise hide.
__device__ inline float unscaleAndClip(float raw, float unscale, float limit) {
  return __fmaf_rn(raw, 0, fminf(fmaxf(raw * unscale, -limit), limit));
}

template <int N>
struct GradientPack {
  // One set of registers serves both widths.
  Pack<uint32_t, N> wide;
  using Narrow = Pack<uint16_t, N, N>;

  __device__ void load(const void* array, bool isWide, Window window) {
    if (isWide) {
      wide.load(array, window);
      return;
    }
    Narrow narrow;
    narrow.load(array, window);
#pragma unroll
    for (int i = 0; i < N / 2; i++) wide.words[i] = narrow.words[i];
  }

  __device__ float value(int j, bool isWide, bool isF16) const {
    if (isWide) return __uint_as_float(wide[j]);
    return fromHalf(wide.words[j / 2] >> 16 * (j % 2) & 0xffff, isF16);
  }

  // Converts each gradient to fp32, unscales it and clips it. Each branch is taken once for the
  // pack.
  __device__ void unscaleAndClipAll(bool isWide, bool isF16, float unscale, float limit) {
    if (!isWide) {
#pragma unroll
      for (int j = N - 1; j >= 0; j--) wide.words[j] = __float_as_uint(value(j, false, isF16));
    }
    if (unscale != 1 || limit <= FLT_MAX) {
#pragma unroll
      for (uint32_t& word : wide.words) {
        word = __float_as_uint(unscaleAndClip(__uint_as_float(word), unscale, limit));
      }
    }
  }

  // Replaces a gradient after unscaleAndClipAll.
  __device__ void set(int j, float x) { wide.words[j] = __float_as_uint(x); }

  __device__ static void zero(void* array, bool isWide, Window window) {
    if (isWide) {
      Pack<uint32_t, N>{}.store(array, window);
    } else {
      Pack<uint16_t, N>{}.store(array, window);
    }
  }
};
