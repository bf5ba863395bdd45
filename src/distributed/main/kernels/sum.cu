// Adds the workers' gradients in fp32, in the order of their ranks, as HostCollectives.java does.
#include "halves.cuh"

// RankSum.java writes this. Both pointers and the stride are multiples of 16 bytes.
struct SumArgs {
  const char* terms;  // Worker r's gradient starts at terms + r * strideBytes.
  float* sums;
  int64_t size;
  int64_t strideBytes;
  int64_t workers;
  int64_t accumulates;  // Whether the sums are added to, instead of replaced.
};

constexpr int kThreads = 256;
constexpr int kPack = 4;

struct F32 {
  float value;
  __device__ float get() const { return value; }
};

struct BF16 {
  uint16_t bits;
  __device__ float get() const { return fromBf16(bits); }
};

struct F16 {
  uint16_t bits;
  __device__ float get() const { return fromF16(bits); }
};

template <class T, int kCount>
struct alignas(kCount * sizeof(T)) Pack {
  T at[kCount];
};

template <class T, int kCount>
__device__ void sumPack(const SumArgs& args, int64_t first) {
  Pack<float, kCount> sum{};
  for (int64_t rank = 0; rank < args.workers; rank++) {
    const T* terms = reinterpret_cast<const T*>(args.terms + rank * args.strideBytes);
    const auto term = *reinterpret_cast<const Pack<T, kCount>*>(terms + first);
#pragma unroll
    for (int j = 0; j < kCount; j++) {
      sum.at[j] = rank == 0 ? term.at[j].get() : sum.at[j] + term.at[j].get();
    }
  }
  auto* target = reinterpret_cast<Pack<float, kCount>*>(args.sums + first);
  if (args.accumulates) {
    const auto earlier = *target;
#pragma unroll
    for (int j = 0; j < kCount; j++) sum.at[j] += earlier.at[j];
  }
  *target = sum;
}

template <class T>
__device__ void sum(const SumArgs& args) {
  const int64_t first = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * kPack;
  if (first + kPack <= args.size) {
    sumPack<T, kPack>(args, first);
  } else {
    for (int64_t i = first; i < args.size; i++) sumPack<T, 1>(args, i);
  }
}

DESCENT_KERNEL(sum_F32, kThreads, SumArgs) { sum<F32>(args); }
DESCENT_KERNEL(sum_BF16, kThreads, SumArgs) { sum<BF16>(args); }
DESCENT_KERNEL(sum_F16, kThreads, SumArgs) { sum<F16>(args); }
