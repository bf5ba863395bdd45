// 8-bit state, with one scale for 32 elements, which neighbouring threads hold. CompactCode.java
// describes the two codes and the constants. Mirrors CompactState.java and CompactKernel.java.
#pragma once

#include "formats.cuh"

template <int N, bool kHasSign>
struct Compact {
  // Integers that stand for values are fp32 bit patterns.
  static constexpr int kShiftMask = 31;
  static constexpr int kOctave = 1 << 23;
  static constexpr int kSignedLimit = 127;
  static constexpr int kFloor = (127 - 108) * kOctave;
  static constexpr int kWidestRange = 252 << 20;
  static constexpr int kNarrowestRange = 1 << 12;
  static constexpr int kLinearRange = 5 * kOctave;
  static constexpr int kLeastBase = (127 - 116) * kOctave;
  static constexpr int kHuge = (127 + 126) * kOctave;
  static constexpr int kHugeSignedScale = 0x7f600000 - (kSignedLimit << 21) + 21;

  Pack<uint8_t, N> codes;
  int scale;

  __device__ void load(const void* array, const void* scales, Window w) {
    codes.load(array, w);
    scale = w.mask ? loadOnce(static_cast<const int*>(scales) + blockOf(w)) : 0;
  }

  __device__ float value(int j) const {
    const uint32_t shift = scale & kShiftMask, base = scale & ~kShiftMask;
    if constexpr (kHasSign) {
      const uint32_t code = codes.words[j / 4] & 0x7f7f7f7f;
      const uint32_t bits = base + (__byte_perm(code, 0, 0x4440 + j % 4) << shift);
      const float size = __uint_as_float(bits) - __uint_as_float(base);
      return __uint_as_float(__float_as_uint(size) | (codes.atTop(j) & 0x80000000));
    } else {
      const uint32_t code = codes[j];
      return __uint_as_float(min(code, 1u) * base + (code << shift));
    }
  }

  __device__ bool fits(int, float x, Noise) const { return isFinite(x); }

  // Every thread of the warp must call this.
  __device__ void encode(const float (&values)[N], Noise noise) {
    int greatest = 0;
    uint32_t leastOverFloor = ~0u;  // Sizes below the floor wrap round, and so come last.
#pragma unroll
    for (int j = 0; j < N; j++) {
      greatest = max(greatest, sizeBits(values[j]));
      leastOverFloor = min(leastOverFloor, uint32_t(sizeBits(values[j]) - kFloor));
    }
    // This also orders the neighbours' reads of the old scale before the write of the new one.
    __syncwarp();
#pragma unroll
    for (int lane = 1; lane < kCompactBlock / N; lane *= 2) {
      greatest = max(greatest, __shfl_xor_sync(~0u, greatest, lane));
      leastOverFloor = min(leastOverFloor, __shfl_xor_sync(~0u, leastOverFloor, lane));
    }
    const int least = leastOverFloor + kFloor;
    scale = kHasSign ? signedScale(least, greatest) : unsignedScale(least, greatest);
    // The offset takes away code 0's bit pattern, and adds random bits that the shift cuts off.
    const int shift = scale & kShiftMask, base = scale & ~kShiftMask;
    const int offset = (greatest > kHuge ? 0 : noise.ofBlock & ((1 << shift) - 1)) - base;
    Pack<uint8_t, N> topBytes{};
#pragma unroll
    for (int j = 0; j < N; j++) {
      const int bits = __float_as_int(values[j]);
      if constexpr (kHasSign) {
        codes.append(j,
                     (__float_as_int(fabsf(values[j]) + __int_as_float(base)) + offset) >> shift);
        topBytes.append(j, bits, 3);
      } else {
        codes.append(j, max(max((bits + offset) >> shift, min(bits - (kFloor - 1), 1)), 0));
      }
    }
#pragma unroll
    for (int i = 0; i < N / 4; i++) codes.words[i] |= topBytes.words[i] & 0x80808080;
  }

  __device__ void store(void* array, void* scales, Window w, Window) const {
    codes.store(array, w);
    if (w.mask && uint64_t(w.first) % kCompactBlock == 0) {
      storeOnce(static_cast<int*>(scales) + blockOf(w), scale);
    }
  }

  __device__ static uint64_t blockOf(Window w) { return uint64_t(w.first) / kCompactBlock; }

  __device__ static int sizeBits(float x) {
    return __float_as_int(x) & (kHasSign ? 0x7fffffff : ~0);
  }

  __device__ static int signedScale(int least, int greatest) {
    const int spread = greatest - least - kLinearRange;
    const int shift = bitLength(min(max(spread, kOctave), 8 * kOctave)) - 7;
    const int range = 128 << shift;
    const int start = max(greatest - range, kLeastBase);
    const int top = __float_as_int(__int_as_float(start + range) + __int_as_float(start + kOctave));
    return greatest > kHuge ? kHugeSignedScale
                            : (uint32_t((top >> shift) + 1 - kSignedLimit) << shift) + shift;
  }

  __device__ static int unsignedScale(int least, int greatest) {
    const int lowest = max(greatest - kWidestRange, kOctave);
    const int low = lowest < kFloor ? lowest : max(lowest, least);
    const int range = greatest - low;
    const int shift = bitLength(max(range + (range >> 6), kNarrowestRange)) - 8;
    return (((low >> shift) - 1) << shift) + shift;
  }

  __device__ static int bitLength(int positive) {
    return (__float_as_int(float(positive)) >> 23) - 126;
  }
};
