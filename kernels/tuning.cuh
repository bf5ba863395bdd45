// The choices that set a step's speed on a GPU. kernels/variants builds their alternatives.
#pragma once

#include "platform.cuh"

// The Makefile hands these two to Java.
constexpr int kThreads = 256;
constexpr int kChunk = 4096;  // Elements for one block.

// Elements for one thread where all arrays are fp32: one 16-byte load from each, or two.
constexpr int kWidePack = 4;

// Nothing is read twice, so it may leave the cache.
template <class T>
__device__ T loadOnce(const T* at) {
  return __ldcs(at);
}

template <class T>
__device__ void storeOnce(T* at, T value) {
  __stcs(at, value);
}
