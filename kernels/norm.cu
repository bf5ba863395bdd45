// Each block's share of the squared norm of the dense gradients.
#include "gradient.cuh"
#include "sums.cuh"

constexpr int kPack = 8;
constexpr int kTurns = kChunk / (kPack * kThreads);

DESCENT_KERNEL_BOUNDED(sum_squares, kThreads, 1024 / kThreads, ChunkArgs) {
  const float unscale = args.tables.unscale(), limit = args.tables.clipValue;
  double total = 0;
  for (int64_t i = blockIdx.x; i < args.chunkCount; i += gridDim.x) {
    const Chunk chunk = args.chunks[i];
    const Slot& slot = args.tables.slots[chunk.slot];
    if (!slot.gradientWord) continue;
    const bool isWide = slot.gradientIsWide(), isF16 = slot.isF16;
    GradientPack<kPack> packs[kTurns];
#pragma unroll
    for (int turn = 0; turn < kTurns; turn++) {
      packs[turn].load(slot.gradient(), isWide, Window::of<kPack>(slot, chunk.index, turn));
    }
    Squares squares;
#pragma unroll
    for (int j = 0; j < kTurns * kPack; j++) {
      squares.add(intake(packs[j / kPack].value(j % kPack, isWide, isF16), unscale, limit));
    }
    if (!(squares.total() <= DBL_MAX)) atomicExch(args.tables.nonFinite + chunk.slot, 1);
    total += squares.total();
  }
  total = blockSum(total);
  if (threadIdx.x == 0) args.sums[blockIdx.x] = total;
}
