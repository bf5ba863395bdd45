// A thread's few neighbouring elements of one array, moved in the widest loads that they allow.
#pragma once

#include "plan.cuh"

// The elements first + j for which bit j of the mask is set.
struct Window {
  int64_t first;
  uint32_t mask;
  bool isWide = false;  // Known to be a whole pack, aligned in every array.

  __device__ bool has(int j) const { return mask >> j & 1; }

  // Calls f(window), in one copy that is compiled for wide windows and another for all others.
  template <int N, class F>
  __device__ void specialize(F f) const {
    if (isWide) {
      f(Window{first, (1u << N) - 1, true});
    } else {
      f(Window{first, mask, false});
    }
  }

  template <int N>
  __device__ static Window within(int64_t first, int64_t size) {
    const int64_t left = size - first;
    const int from = first < 0 ? int(-first) : 0, to = left < 0 ? 0 : left < N ? int(left) : N;
    return {first, ((1u << to) - 1) & ~0u << from};
  }

  // This thread's window in a chunk, where `iteration` counts from 0 to kChunk / (N * kThreads).
  template <int N>
  __device__ static Window of(const Slot& slot, uint32_t chunk, int iteration,
                              bool isWide = false) {
    const int64_t first = int64_t{chunk} * kChunk + (iteration * kThreads + threadIdx.x) * N;
    return isWide ? Window{first, (1u << N) - 1, true} : within<N>(first - slot.lead, slot.size);
  }
};

// T is an unsigned type. The elements stay packed in words, to save registers.
template <class T, int N, int kCapacity = N * sizeof(T) / 4>
struct Pack {
  static constexpr int kPerWord = 4 / sizeof(T);
  static constexpr int kWords = N / kPerWord;
  static constexpr int kAlignment = kWords >= 4 ? 16 : 4 * kWords;
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr uint32_t kMask = T(~0u);

  uint32_t words[kCapacity];

  __device__ static int shift(int j) { return kBits * (j % kPerWord); }
  __device__ uint32_t operator[](int j) const {
    const uint32_t word = words[j / kPerWord];
    return kPerWord == 4 ? __byte_perm(word, 0, 0x4440 + j % 4) : word >> shift(j) & kMask;
  }

  // The element in the top bits of a word, above other bits that mean nothing.
  __device__ uint32_t atTop(int j) const { return words[j / kPerWord] << (32 - shift(j) - kBits); }

  __device__ void set(int j, uint32_t value) {
    uint32_t& word = words[j / kPerWord];
    word = (word & ~(kMask << shift(j))) | (value & kMask) << shift(j);
  }

  // A cheaper set(), for when all elements are set in order. It takes the bytes of `value` that lie
  // above its `skipped` lowest.
  __device__ void append(int j, uint32_t value, int skipped = 0) {
    // Each hexadecimal digit of a selector picks a byte: 0 to 3 of the word, 4 to 7 of the value.
    // A word's first element stays where it is in its value, until the second arrives.
    constexpr uint32_t kDigits = (1 << kBits / 2) - 1;
    const int place = j % kPerWord;
    const uint32_t kept = place == 1 ? 0x3210 >> 4 * skipped : 0x3210;
    const uint32_t fresh = (0x7654 >> 4 * skipped & kDigits) << shift(j) / 2;
    const uint32_t selector = (kept & ~(kDigits << shift(j) / 2)) | fresh;
    words[j / kPerWord] = place == 0 ? value : __byte_perm(words[j / kPerWord], value, selector);
  }

  __device__ void clear() {
#pragma unroll
    for (int i = 0; i < kCapacity; i++) words[i] = 0;
  }

  __device__ static bool isWhole(const T* at, Window window) {
    return window.isWide || (window.mask == (1u << N) - 1 && uintptr_t(at) % kAlignment == 0);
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
