// Packs, sums or unpacks many runs of elements in one launch. The runs travel as the launch's
// arguments, so their addresses may change at every step, and a graph captures them.
#include "halves.cuh"

constexpr int kThreads = 256;
constexpr int kBlockBytes = 16384;  // Of the target.
constexpr int kMaxRuns = 127;

// kCopy moves bytes, or zeros if there is no source. The others read that type and write fp32.
enum Kind : int32_t { kCopy, kFromF32, kFromBf16, kFromF16, kAddsToTarget = 4 };

// Written by RunMover.java.
struct MoveArgs {
  int32_t count;
  int32_t terms;  // Term r of a sum starts at its source + r * strideBytes.
  int64_t strideBytes;
  const char* sources[kMaxRuns];
  char* targets[kMaxRuns];
  int64_t targetBytes[kMaxRuns];
  int32_t firstBlocks[kMaxRuns];
  int32_t kinds[kMaxRuns];
};

// One block's part of a run.
struct Part {
  const char* source;
  char* target;
  int bytes;
};

template <class Unit>
__device__ void copyUnits(Part part) {
  const int units = part.bytes / sizeof(Unit);
  for (int i = threadIdx.x; i < units; i += kThreads) {
    reinterpret_cast<Unit*>(part.target)[i] =
        part.source ? reinterpret_cast<const Unit*>(part.source)[i] : Unit{};
  }
  const int tail = units * sizeof(Unit) + threadIdx.x;
  if (tail < part.bytes) part.target[tail] = part.source ? part.source[tail] : 0;
}

__device__ void copy(Part part) {
  const uintptr_t addresses = uintptr_t(part.source) | uintptr_t(part.target);
  if (addresses % 16 == 0) {
    copyUnits<uint4>(part);
  } else if (addresses % 4 == 0) {
    copyUnits<uint32_t>(part);
  } else {
    copyUnits<uint8_t>(part);
  }
}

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

// Adds the terms in fp32, in the order of the ranks, as HostCollectives.java does.
template <class T, int kCount>
__device__ void sumPack(const MoveArgs& args, Part part, bool addsToTarget, int first) {
  auto& target = *reinterpret_cast<Pack<float, kCount>*>(part.target + first * sizeof(float));
  Pack<float, kCount> sum{};
  for (int rank = 0; rank < args.terms; rank++) {
    const T* terms = reinterpret_cast<const T*>(part.source + rank * args.strideBytes);
    const auto term = *reinterpret_cast<const Pack<T, kCount>*>(terms + first);
#pragma unroll
    for (int j = 0; j < kCount; j++) {
      sum.at[j] = rank == 0 ? term.at[j].get() : sum.at[j] + term.at[j].get();
    }
  }
  if (addsToTarget) {
    const auto old = target;
#pragma unroll
    for (int j = 0; j < kCount; j++) sum.at[j] += old.at[j];
  }
  target = sum;
}

template <class T>
__device__ void sum(const MoveArgs& args, Part part, int64_t skippedBytes, bool addsToTarget) {
  part.source += skippedBytes / sizeof(float) * sizeof(T);
  const int size = part.bytes / sizeof(float);
  const bool isWide =
      (uintptr_t(part.source) | uintptr_t(part.target) | args.strideBytes) % 16 == 0;
  const int wide = isWide ? size / 4 * 4 : 0;
  for (int i = 4 * threadIdx.x; i < wide; i += 4 * kThreads)
    sumPack<T, 4>(args, part, addsToTarget, i);
  for (int i = wide + threadIdx.x; i < size; i += kThreads)
    sumPack<T, 1>(args, part, addsToTarget, i);
}

// Without the bound ptxas aims for 32 registers, and spills.
DESCENT_KERNEL_BOUNDED(move_runs, kThreads, 4, MoveArgs) {
  int run = 0;  // The last one that starts at or before this block.
  for (int step = (kMaxRuns + 1) / 2; step > 0; step /= 2) {
    if (run + step < args.count && args.firstBlocks[run + step] <= blockIdx.x) run += step;
  }
  const int64_t skipped = int64_t{blockIdx.x - args.firstBlocks[run]} * kBlockBytes;
  Part part{args.sources[run], args.targets[run] + skipped,
            int(min(args.targetBytes[run] - skipped, int64_t{kBlockBytes}))};
  const bool addsToTarget = args.kinds[run] & kAddsToTarget;
  switch (args.kinds[run] & ~kAddsToTarget) {
    case kFromF32:
      return sum<F32>(args, part, skipped, addsToTarget);
    case kFromBf16:
      return sum<BF16>(args, part, skipped, addsToTarget);
    case kFromF16:
      return sum<F16>(args, part, skipped, addsToTarget);
    default:
      if (part.source) part.source += skipped;
      copy(part);
  }
}
