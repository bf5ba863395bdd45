// Copies and sums that convert between fp32, bf16 and fp16, rounding to nearest even.
#include "formats.cuh"

struct CopyArgs {
  const void* source;
  void* target;
  const void* extra;  // Of addToMaster, as is the factor.
  int64_t size;
  double factor;
};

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
struct alignas(16) Elements {
  T at[kPack];
};

template <class From, class To>
__device__ void convert(const CopyArgs& args) {
  const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  const bool aligned = (uintptr_t(args.source) | uintptr_t(args.target)) % 16 == 0;
  const int64_t packs = aligned ? args.size / kPack : 0;
  for (int64_t i = first; i < packs; i += stride) {
    const Elements<From> in = static_cast<const Elements<From>*>(args.source)[i];
    Elements<To> out;
#pragma unroll
    for (int j = 0; j < kPack; j++) out.at[j].set(in.at[j].get());
    static_cast<Elements<To>*>(args.target)[i] = out;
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

// target = its master + factor * source, for an fp32 source. `extra` completes the master.
template <template <int> class WeightFormat, class To>
__device__ void addToMaster(const CopyArgs& args) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < args.size; i += stride) {
    WeightFormat<8> master;
    master.load(args.target, args.extra, {i, 1});
    const float offset = float(args.factor) * static_cast<const float*>(args.source)[i];
    static_cast<To*>(args.target)[i].set(master.value(0) + offset);
  }
}

// A name ends in that of WeightFormat.java.
#define ADD_TO_MASTER(name, ...) \
  DESCENT_KERNEL(add_to_master_##name, kThreads, CopyArgs) { addToMaster<__VA_ARGS__>(args); }

ADD_TO_MASTER(F32, Fp32, F32)
ADD_TO_MASTER(BF16_RESIDUAL, ResidualBf16, BF16)
ADD_TO_MASTER(BF16_CORRECTION, CorrectedBf16, BF16)
ADD_TO_MASTER(BF16_STOCHASTIC, StochasticBf16, BF16)
ADD_TO_MASTER(F16_MASTER, MasteredF16, F16)
