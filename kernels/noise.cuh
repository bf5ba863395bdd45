// The random bits of stochastic rounding: a hash of the seed, the parameter's name, its step count
// and the element's index, and of nothing else. Mirrors Noise.java.
#pragma once

#include "platform.cuh"

struct Noise {
  static constexpr uint32_t kStride = 0x9e3779b9;
  static constexpr int kWeight = 0;  // The weight's draw. State i uses draw 1 + i.

  uint32_t hash;

  __device__ Noise(uint32_t counter, int64_t element) {
    uint32_t x = counter + uint32_t(element) * kStride;
    x = (x ^ x >> 16) * 0x7feb352du;
    hash = x ^ x >> 15;
  }

  __device__ uint32_t draw(int which, int bits) const {
    const uint32_t multipliers[] = {0x846ca68b, 0xc2b2ae35, 0x85ebca6b, 0x27d4eb2f};
    return hash * multipliers[which] >> (32 - bits);
  }

  // A number from -1/2 to 1/2, which all of an element's compact states share.
  __device__ float dither() const { return float(int32_t(draw(1, 32))) * 0x1p-32f; }

  // The counter of a tensor's first element, through SplitMix64's finalizer.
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
