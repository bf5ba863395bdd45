// 8-bit state. Code k stands for scale * k|k| / limit², with one scale for 32 elements, which
// neighbouring threads hold. Mirrors CompactState.java and CompactKernel.java.
#pragma once

#include "formats.cuh"

// Mirrors StateSpec.Kind.
enum Kind {
  kSigned,
  kNonNegative,
  kDivisor,  // Not negative, and never rounded to zero, since the step is divided by it.
};

template <int N, Kind kKind>
struct Compact {
  static constexpr int kBlock = 32;
  static constexpr int kLimit = kKind == kSigned ? 127 : 255;

  Pack<uint8_t, N> codes;
  float scale;
  float values[N];  // Each is filled by value(), and may then be replaced.

  __device__ void load(const void* array, const void* scales, Window w) {
    codes.load(array, w);
    scale = w.to > 0 ? static_cast<const float*>(scales)[uint64_t(w.first) / kBlock] : 0;
  }

  __device__ float value(int j) {
    const float code = kKind == kSigned ? float(codes.signedAt(j)) : float(codes[j]);
    return values[j] = code * fabsf(code) * (1.0f / (kLimit * kLimit)) * scale;
  }

  __device__ bool fits(int, float x, Noise) const { return isFinite(x); }
  __device__ void set(int j, float x, Noise) { values[j] = x; }

  // Every thread of the warp must call this.
  __device__ void store(void* array, void* scales, Window w, uint32_t noiseCounter) {
    float peak = 0;
#pragma unroll
    for (int j = 0; j < N; j++) peak = fmaxf(peak, fabsf(values[j]));
    // This also orders the neighbours' reads of the old scale before the write of the new one.
    __syncwarp();
#pragma unroll
    for (int lane = 1; lane < kBlock / N; lane *= 2) {
      peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, lane));
    }
    if (w.to > 0 && w.first % kBlock == 0) {
      static_cast<float*>(scales)[uint64_t(w.first) / kBlock] = peak;
    }
    const float inverse = peak >= FLT_MIN ? 1 / peak : 0;
#pragma unroll
    for (int j = 0; j < N; j++) {
      codes.set(j, encode(values[j], inverse, Noise(noiseCounter, w.first + j).dither()));
    }
    codes.store(array, w);
  }

  // Picks one of the two codes around a value, with odds that make the decoded value right on
  // average. CompactKernel.java derives the formula.
  __device__ static int encode(float value, float inverseScale, float dither) {
    constexpr float kRounder = 0x1.8p23f;       // Adding it leaves a whole number in the low bits.
    constexpr float kLeastRadicand = 0x1p-60f;  // The root of zero would take the slow path.
    const float target = fabsf(value) * inverseScale * float(kLimit * kLimit);
    const float root = sqrtf(fmaxf(target + (dither * dither - 0.25f), kLeastRadicand));
    const int code = min(int(__float_as_uint(root + dither + kRounder) & 0xffff), kLimit);
    if (kKind == kDivisor) return max(code, int(value > 0));
    return kKind == kSigned && value < 0 ? -code : code;
  }
};
