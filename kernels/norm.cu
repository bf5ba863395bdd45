// Each block's share of the squared norm of the dense gradients.
#include "gradient.cuh"
#include "sums.cuh"

constexpr int kPack = 8;
constexpr int kPacks = kChunk / (kPack * kThreads);

// One thread's share of a chunk. Each type of gradient has its own copy, so no element branches.
template <bool kIsF32, bool kIsF16>
__device__ double sumChunk(const Slot& slot, uint32_t chunk, float unscale, float limit) {
  const bool isWhole = uintptr_t(slot.gradient()) % 16 == 0 && slot.lead == 0 &&
                       (chunk + int64_t{1}) * kChunk <= slot.size;
  GradientPack<kPack> packs[kPacks];
  const auto load = [&](bool isWide) {
#pragma unroll
    for (int i = 0; i < kPacks; i++) {
      packs[i].load(slot.gradient(), kIsF32, Window::of<kPack>(slot, chunk, i, isWide));
    }
  };
  isWhole ? load(true) : load(false);
  SumOfSquares squares;
#pragma unroll
  for (int j = 0; j < kPacks * kPack; j++) {
    squares.add(unscaleAndClip(packs[j / kPack].value(j % kPack, kIsF32, kIsF16), unscale, limit));
  }
  return squares.total();
}

DESCENT_KERNEL_BOUNDED(sum_squares, kThreads, 1024 / kThreads, ChunkArgs) {
  const float unscale = args.tables.unscale(), limit = args.tables.clipValue;
  double total = 0;
  for (int64_t i = blockIdx.x; i < args.chunkCount; i += gridDim.x) {
    const Chunk chunk = args.chunks[i];
    const Slot& slot = args.tables.slots[chunk.slot];
    if (!slot.gradientWord) continue;
    const double sum = slot.gradientIsWide()
                           ? sumChunk<true, false>(slot, chunk.index, unscale, limit)
                       : slot.isF16 ? sumChunk<false, true>(slot, chunk.index, unscale, limit)
                                    : sumChunk<false, false>(slot, chunk.index, unscale, limit);
    if (!(sum <= DBL_MAX)) atomicExch(args.tables.nonFinite + chunk.slot, 1);
    total += sum;
  }
  total = blockSum(total);
  if (threadIdx.x == 0) args.sums[blockIdx.x] = total;
}
