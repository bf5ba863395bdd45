// The formats of weights and of state, apart from compact blocks. Mirrors Formats.java.
//
// Each loads a pack, decodes an element with value(), says whether a new value fits(), takes it
// with set(), which must get all elements in order, and stores those of the pack's elements that
// are `changed`. `side` is the format's second array, if it has one. A new weight is certain to fit
// if its magnitude() is below kSafe.
#pragma once

#include "halves.cuh"
#include "noise.cuh"
#include "pack.cuh"

constexpr float kSafe = 0x1p127f;

__device__ inline bool isFinite(float x) { return fabsf(x) <= FLT_MAX; }

template <int N>
struct Fp32 {
  Pack<uint32_t, N> bits;

  __device__ void load(const void* array, const void*, Window w) { bits.load(array, w); }
  __device__ float value(int j) const { return __uint_as_float(bits[j]); }
  __device__ float magnitude(int, float x) const { return fabsf(x); }
  __device__ bool fits(int, float x, Noise) const { return isFinite(x); }
  __device__ void set(int j, float x, Noise) { bits.set(j, __float_as_uint(x)); }
  __device__ void store(void* array, void*, Window, Window changed) const {
    bits.store(array, changed);
  }
};

// bf16 with no master. Stochastic rounding adds random low bits, then truncates.
template <int N>
struct StochasticBf16 {
  Pack<uint16_t, N> bits;

  __device__ static uint32_t noisy(float x, Noise noise) {
    return __float_as_uint(x) + (noise.ofElement >> 16);
  }

  __device__ void load(const void* array, const void*, Window w) { bits.load(array, w); }
  __device__ float value(int j) const { return fromBf16(bits[j]); }
  __device__ float magnitude(int, float x) const { return fabsf(x); }
  __device__ bool fits(int, float x, Noise noise) const {
    return isFinite(x) && isFinite(__uint_as_float(noisy(x, noise)));
  }
  __device__ void set(int j, float x, Noise noise) { bits.append(j, noisy(x, noise), 2); }
  __device__ void store(void* array, void*, Window, Window changed) const {
    bits.store(array, changed);
  }
};

// A bf16 weight, rounded half away from zero, and the next 16 or 8 bits of its master.
template <int N, class Low>
struct SplitBf16 {
  static constexpr int kDropped = 16 - 8 * sizeof(Low);

  Pack<uint16_t, N> high;
  Pack<Low, N> low;

  __device__ static uint32_t master(float x, Noise noise) {
    if constexpr (kDropped == 0)
      return __float_as_uint(x);
    else
      return __float_as_uint(x) + (noise.ofBlock >> (32 - kDropped));
  }

  __device__ void load(const void* array, const void* side, Window w) {
    high.load(array, w);
    low.load(side, w);
  }
  __device__ float value(int j) const {
    // The caller may have set the weight to zero. Adding a stale negative residual would then give
    // NaN.
    const float visible = fromBf16(high[j]);
    // The low part is signed: flipping its top bit and taking that bit's value away extends it.
    const uint32_t flipped = low.words[j / low.kPerWord] ^ (kDropped ? 0x80808080 : 0x80008000);
    const uint32_t selector = kDropped ? 0x4404 + 0x10 * (j % 4) : 0x4410 + 0x22 * (j % 2);
    const uint32_t joined = (high[j] << 16) + __byte_perm(flipped, 0, selector) - 0x8000;
    return visible == 0 ? visible : __uint_as_float(joined);
  }
  __device__ float magnitude(int j, float x) const { return fabsf(fromBf16(high[j])) + fabsf(x); }
  __device__ bool fits(int j, float x, Noise noise) const {
    return isFinite(fromBf16(high[j])) && isFinite(x) &&
           isFinite(__uint_as_float(master(x, noise) + 0x8000));
  }
  __device__ void set(int j, float x, Noise noise) {
    high.append(j, master(x, noise) + 0x8000, 2);
    low.append(j, master(x, noise), kDropped / 8);
  }
  __device__ void store(void* array, void* side, Window, Window changed) const {
    high.store(array, changed);
    low.store(side, changed);
  }
};

template <int N>
using ResidualBf16 = SplitBf16<N, uint16_t>;
template <int N>
using CorrectedBf16 = SplitBf16<N, uint8_t>;

// An fp16 weight and an fp32 master copy. If the caller overwrites the weight, the master restarts
// from that value.
template <int N>
struct MasteredF16 {
  Pack<uint16_t, N> half;
  Fp32<N> master;

  __device__ void load(const void* array, const void* side, Window w) {
    half.load(array, w);
    master.bits.load(side, w);
  }
  __device__ float value(int j) const {
    return toF16(master.value(j)) == half[j] ? master.value(j) : fromF16(half[j]);
  }
  __device__ float magnitude(int, float x) const { return fabsf(x) * 0x1p112f; }
  // 65,520 is the least value that rounds to infinity.
  __device__ bool fits(int, float x, Noise) const { return fabsf(x) < 65520; }
  __device__ void set(int j, float x, Noise noise) {
    half.append(j, toF16(x));
    master.bits.set(j, __float_as_uint(x));
  }
  __device__ void store(void* array, void* side, Window, Window changed) const {
    half.store(array, changed);
    master.bits.store(side, changed);
  }
};
