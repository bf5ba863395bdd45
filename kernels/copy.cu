// Copies and sums that convert between fp32, bf16 and fp16, rounding to nearest even.
#include "halves.cuh"

struct CopyArgs {
  const void* source;
  void* target;
  int64_t size;
  double factor;  // Of addScaled.
};

constexpr int kThreads = 256;
constexpr int kPack = 8;  // Elements in 16 bytes of the narrowest type.

struct F32 {
  float value;
  __device__ float get() const { return value; }
  __device__ void set(float x) { value = x; }
};

struct BF16 {
  uint16_t bits;
  __device__ float get() const { return fromBf16(bits); }
  __device__ void set(float x) { bits = x != x ? 0x7fc0 : toBf16(x); }
};

struct F16 {
  uint16_t bits;
  __device__ float get() const { return fromF16(bits); }
  __device__ void set(float x) { bits = toF16(x); }
};

template <class T>
struct alignas(16) Pack {
  T at[kPack];
};

template <class From, class To>
__device__ void convert(const CopyArgs& args) {
  const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  const bool aligned = (uintptr_t(args.source) | uintptr_t(args.target)) % 16 == 0;
  const int64_t packs = aligned ? args.size / kPack : 0;
  for (int64_t i = first; i < packs; i += stride) {
    const Pack<From> in = static_cast<const Pack<From>*>(args.source)[i];
    Pack<To> out;
#pragma unroll
    for (int j = 0; j < kPack; j++) out.at[j].set(in.at[j].get());
    static_cast<Pack<To>*>(args.target)[i] = out;
  }
  for (int64_t i = packs * kPack + first; i < args.size; i += stride) {
    static_cast<To*>(args.target)[i].set(static_cast<const From*>(args.source)[i].get());
  }
}

#define CONVERSION(From, To) \
  DESCENT_KERNEL(convert_##From##_##To, kThreads, CopyArgs) { convert<From, To>(args); }

CONVERSION(F32, BF16)
CONVERSION(F32, F16)
CONVERSION(BF16, F32)
CONVERSION(BF16, F16)
CONVERSION(F16, F32)
CONVERSION(F16, BF16)

// target += factor * source, for an fp32 source.
template <class To>
__device__ void addScaled(const CopyArgs& args) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < args.size; i += stride) {
    To& target = static_cast<To*>(args.target)[i];
    target.set(target.get() + float(args.factor) * static_cast<const float*>(args.source)[i]);
  }
}

DESCENT_KERNEL(add_scaled_F32, kThreads, CopyArgs) { addScaled<F32>(args); }
DESCENT_KERNEL(add_scaled_BF16, kThreads, CopyArgs) { addScaled<BF16>(args); }
DESCENT_KERNEL(add_scaled_F16, kThreads, CopyArgs) { addScaled<F16>(args); }
