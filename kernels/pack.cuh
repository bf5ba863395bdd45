// A thread's few neighbouring elements of one array, moved in the widest loads that they allow.
#pragma once

#include "plan.cuh"

// Of the elements first + j, those with j in [from, to) exist.
struct Window {
  int64_t first;
  int from, to;

  __device__ bool has(int j) const { return j >= from && j < to; }

  template <int N>
  __device__ static Window within(int64_t first, int64_t size) {
    const int64_t left = size - first;
    return {first, first < 0 ? int(-first) : 0, left < N ? int(left) : N};
  }

  // This thread's window in a chunk, where `turn` counts from 0 to kChunk / (N * kThreads).
  template <int N>
  __device__ static Window of(const Slot& slot, uint32_t chunk, int turn) {
    const int offset = (turn * kThreads + threadIdx.x) * N;
    return within<N>(int64_t{chunk} * kChunk + offset - slot.lead, slot.size);
  }
};

// T is an unsigned type. The elements stay packed in words, to spare registers.
template <class T, int N, int kCapacity = N * sizeof(T) / 4>
struct Pack {
  static constexpr int kPerWord = 4 / sizeof(T);
  static constexpr int kWords = N / kPerWord;
  static constexpr int kAlignment = kWords >= 4 ? 16 : 4 * kWords;
  static constexpr uint32_t kMask = T(~0u);

  uint32_t words[kCapacity];

  __device__ static int shift(int j) { return 8 * sizeof(T) * (j % kPerWord); }
  __device__ uint32_t operator[](int j) const { return words[j / kPerWord] >> shift(j) & kMask; }
  __device__ int signedAt(int j) const { return std::make_signed_t<T>((*this)[j]); }

  __device__ void set(int j, uint32_t value) {
    uint32_t& word = words[j / kPerWord];
    word = (word & ~(kMask << shift(j))) | (value & kMask) << shift(j);
  }

  __device__ void clear() {
#pragma unroll
    for (int i = 0; i < kCapacity; i++) words[i] = 0;
  }

  __device__ static bool isWhole(const T* at, Window window) {
    return window.from == 0 && window.to == N && uintptr_t(at) % kAlignment == 0;
  }

  // Elements outside the window read as zero.
  __device__ void load(const void* array, Window window) {
    const T* at = static_cast<const T*>(array) + window.first;
    if (!isWhole(at, window)) {
      clear();
#pragma unroll
      for (int j = 0; j < N; j++) {
        if (window.has(j)) set(j, loadOnce(at + j));
      }
    } else if constexpr (kWords == 2) {
      const uint2 two = loadOnce(reinterpret_cast<const uint2*>(at));
      words[0] = two.x, words[1] = two.y;
    } else {
#pragma unroll
      for (int i = 0; i < kWords; i += 4) {
        const uint4 four = loadOnce(reinterpret_cast<const uint4*>(at) + i / 4);
        words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
      }
    }
  }

  __device__ void store(void* array, Window window) const {
    T* at = static_cast<T*>(array) + window.first;
    if (!isWhole(at, window)) {
#pragma unroll
      for (int j = 0; j < N; j++) {
        if (window.has(j)) storeOnce(at + j, T((*this)[j]));
      }
    } else if constexpr (kWords == 2) {
      storeOnce(reinterpret_cast<uint2*>(at), make_uint2(words[0], words[1]));
    } else {
#pragma unroll
      for (int i = 0; i < kWords; i += 4) {
        const uint4 four = make_uint4(words[i], words[i + 1], words[i + 2], words[i + 3]);
        storeOnce(reinterpret_cast<uint4*>(at) + i / 4, four);
      }
    }
  }
};
