// The random bits of stochastic rounding: a hash of the seed, the parameter's name and its step
// count, plus the element's index times 2^32 over the golden ratio. Mirrors Noise.java.
#pragma once

#include "platform.cuh"

constexpr int kCompactBlock = 32;

struct Noise {
  static constexpr uint32_t kStride = 0x9e3779b9;

  uint32_t ofElement;
  uint32_t ofBlock;  // That of the first element of its compact block.

  __device__ static Noise at(uint32_t counter, int64_t element) {
    const uint32_t index = element;
    return {counter + index * kStride, counter + (index - index % kCompactBlock) * kStride};
  }

  // The noise j elements further on. A pack in compact storage lies within one block.
  __device__ Noise operator+(int j) const { return {ofElement + j * kStride, ofBlock}; }

  // The noise of a tensor's first element, through SplitMix64's finalizer.
  __device__ static uint32_t counter(uint64_t seed, uint64_t stream, uint64_t step,
                                     uint64_t firstElement) {
    return scramble(scramble(seed) + stream + step * 0x9e3779b97f4a7c15) + firstElement * kStride;
  }

  __device__ static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }
};

// Rounds a sum to one of the two nearest floats, with the odds that make it right on average.
__device__ inline float addStochastically(float old, float step, Noise noise) {
  const float sum = old + step, lost = step - (sum - old);
  const int outwards = (__float_as_int(lost) ^ __float_as_int(sum)) >> 31 | 1;
  const float size = fmaxf(fabsf(sum), 0x1p-64f);
  const float gap = fabsf(__int_as_float(__float_as_int(size) + outwards) - size);
  const float threshold = float(noise.ofElement >> 8) * 0x1p-24f * gap;
  return threshold < fabsf(lost) ? __int_as_float(__float_as_int(sum) + outwards) : sum;
}
