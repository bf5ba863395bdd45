// The part of CUDA C++ that Descent's kernels use, for g++. kernels/platform.cuh includes it.
#pragma once

#include <math.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "threads.h"

// The linker's bounds of this library's variables, which are its kernels' shared memory.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

#define EMULATED_KERNEL(name, threads, ...)                                      \
  static void name##_thread(const __VA_ARGS__& args);                            \
  extern "C" EXPORTED const emulator::Kernel kernel_##name = {                   \
      #name,                                                                     \
      [](const void* p) { name##_thread(*static_cast<const __VA_ARGS__*>(p)); }, \
      sizeof(__VA_ARGS__),                                                       \
      threads,                                                                   \
      __bss_start,                                                               \
      _end};                                                                     \
  static void name##_thread(const __VA_ARGS__& args)

#define __host__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static  // One block runs at a time.

constexpr int warpSize = 32;
static constexpr const uint3 &threadIdx = emulator::indices.threadIdx,
                             &blockIdx = emulator::indices.blockIdx,
                             &blockDim = emulator::indices.blockDim,
                             &gridDim = emulator::indices.gridDim;

// clang-format off
#define VECTORS(name, T)                                                        \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(short, short) VECTORS(ushort, unsigned short) VECTORS(char, signed char)
VECTORS(uchar, unsigned char) VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
#undef VECTORS

namespace emulator {
template <class To, class From> To bits(From from) { return __builtin_bit_cast(To, from); }
template <class T> using Same = std::enable_if_t<true, T>;

inline int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

template <class T> T shuffle(unsigned mask, T value, int source) {
  uint64_t word = 0;
  memcpy(&word, &value, sizeof value);
  word = exchange(mask, word, source);
  memcpy(&value, &word, sizeof value);
  return value;
}

template <class T, class Next> __attribute__((no_sanitize("thread"))) T update(T* address, Next next) {
  static_assert(std::is_integral_v<T>, "Floating-point atomics make results depend on timing");
  races::atomic(address, sizeof(T));
  const T old = *address;
  *address = next(old);
  return old;
}

template <class T> T saturate(float whole, double lowest, double highest) {
  return whole != whole ? 0 : T(whole < lowest ? lowest : whole > highest ? highest : whole);
}
}  // namespace emulator

// Barriers and warps.
inline void __syncthreads() { emulator::barrier(false); }
inline int __syncthreads_count(int vote) { return emulator::barrier(vote); }
inline int __syncthreads_or(int vote) { return emulator::barrier(vote) != 0; }
inline int __syncthreads_and(int vote) { return emulator::barrier(!vote) == 0; }
inline unsigned __ballot_sync(unsigned mask, int vote) { return emulator::exchange(mask, vote, emulator::kBallot); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { emulator::exchange(mask, 0, emulator::kSyncWarp); }
inline void __threadfence() { emulator::races::fence(); }
inline void __threadfence_block() {}
inline void __threadfence_system() { emulator::races::fence(); }
[[noreturn]] inline void __trap() { emulator::trap("trap"); }

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emulator::shuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)));
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  const int lane = emulator::lane();
  return emulator::shuffle(mask, value, (lane ^ flip) > (lane | (width - 1)) ? lane : lane ^ flip);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int delta, int width = 32) {
  const int lane = emulator::lane();
  return emulator::shuffle(mask, value, lane % width + delta < width ? lane + delta : lane);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int delta, int width = 32) {
  const int lane = emulator::lane();
  return emulator::shuffle(mask, value, lane % width >= delta ? lane - delta : lane);
}

// Memory. Threads are switched only at barriers and shuffles, so every update is atomic.
template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> void __stcs(T* address, emulator::Same<T> value) { *address = value; }
template <class T> void __stcg(T* address, emulator::Same<T> value) { *address = value; }
#define ATOMIC(name, result)                                                                                      \
  template <class T> T name(T* p, emulator::Same<T> x) { return emulator::update(p, [x](T old) { return result; }); } \
  template <class T> T name##_system(T* p, emulator::Same<T> x) { return name(p, x); }
ATOMIC(atomicAdd, old + x) ATOMIC(atomicSub, old - x) ATOMIC(atomicExch, x)
ATOMIC(atomicMin, x < old ? x : old) ATOMIC(atomicMax, x > old ? x : old)
ATOMIC(atomicOr, old | x) ATOMIC(atomicAnd, old & x) ATOMIC(atomicInc, old >= x ? 0 : old + 1)
#undef ATOMIC
template <class T> T atomicCAS(T* p, emulator::Same<T> expected, emulator::Same<T> x) {
  return emulator::update(p, [=](T old) { return old == expected ? x : old; });
}

// Bits and conversions.
inline unsigned __float_as_uint(float x) { return emulator::bits<unsigned>(x); }
inline int __float_as_int(float x) { return emulator::bits<int>(x); }
inline float __uint_as_float(unsigned x) { return emulator::bits<float>(x); }
inline float __int_as_float(int x) { return emulator::bits<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::bits<double>(x); }
inline int __float2int_rn(float x) { return emulator::saturate<int>(rintf(x), INT32_MIN, INT32_MAX); }
inline int __float2int_rd(float x) { return emulator::saturate<int>(floorf(x), INT32_MIN, INT32_MAX); }
inline int __float2int_rz(float x) { return emulator::saturate<int>(truncf(x), INT32_MIN, INT32_MAX); }
inline unsigned __float2uint_rn(float x) { return emulator::saturate<unsigned>(rintf(x), 0, UINT32_MAX); }
inline unsigned __float2uint_rz(float x) { return emulator::saturate<unsigned>(truncf(x), 0, UINT32_MAX); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  const auto pick = [=](int i) { return unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }

struct __half { unsigned short bits; };
inline __half __ushort_as_half(unsigned short x) { return {x}; }
inline unsigned short __half_as_ushort(__half x) { return x.bits; }
inline float __half2float(__half x) {
  typedef short Halves __attribute__((vector_size(16)));
  return __builtin_ia32_vcvtph2ps(Halves{short(x.bits)})[0];
}
inline __half __float2half_rn(float x) {
  typedef float Floats __attribute__((vector_size(16)));
  return __ushort_as_half(x != x ? 0x7fff : __builtin_ia32_vcvtps2ph(Floats{x}, 0)[0]);
}
inline __half __float2half(float x) { return __float2half_rn(x); }

// Arithmetic. The GPU's minimum and maximum ignore NaN and put -0 below +0.
template <class A, class B> std::common_type_t<A, B> min(A a, B b) {
  return a != a || b < a || (b == a && std::signbit(b)) ? b : a;
}
template <class A, class B> std::common_type_t<A, B> max(A a, B b) {
  return a != a || b > a || (b == a && std::signbit(a)) ? b : a;
}
#define fminf(...) ::min<float, float>(__VA_ARGS__)
#define fmaxf(...) ::max<float, float>(__VA_ARGS__)
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
// clang-format on
