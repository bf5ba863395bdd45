// What a rule's file includes. Its macros give the rule a kernel for each format and storage.
#pragma once

#include "frame.cuh"

// One write for each tensor and step, since the mailbox lies across the bus.
__device__ inline void reportUnusable(const Tables& tables, int64_t slot) {
  if (atomicExch(tables.reported + slot, 1) == 0) tables.mailbox->post(slot, Mailbox::kUnusable);
}

// Returns a slot's copy in shared memory, where reading it does not queue behind the data's loads.
__device__ inline const Slot& share(const Slot& slot) {
  __shared__ Slot copy;
  if (threadIdx.x < sizeof slot / 4) {
    reinterpret_cast<uint32_t*>(&copy)[threadIdx.x] =
        reinterpret_cast<const uint32_t*>(&slot)[threadIdx.x];
  }
  __syncthreads();
  return copy;
}

// Whole warps take a turn or end together, as compact blocks need.
template <class F>
__device__ bool warpIsPastEnd(Window window, const Slot& slot) {
  return window.first - int(threadIdx.x % 32) * F::N >= slot.size;
}

template <class F>
__device__ void updateChunk(const ChunkArgs& args) {
  const Chunk chunk = args.chunks[blockIdx.x];
  const Slot& slot = share(args.tables.slots[chunk.slot]);
  if (slot.step.verdict == Verdict::kLeave) return;
  const bool isWide = F::isWide(slot, chunk.index);
  uint32_t faults = 0;
  if (args.sums) ChunkSquares::clear();
#pragma unroll 1
  for (int turn = 0; turn < F::kTurns; turn++) {
    const Window window = Window::of<F::N>(slot, chunk.index, turn, isWide);
    if (!isWide && warpIsPastEnd<F>(window, slot)) break;
    if (slot.step.verdict == Verdict::kApply)
      faults |= F(slot, window, window.first).update(args.sums);
    if (args.tables.zeroesGradients) {
      window.specialize<F::N>([&](Window w) {
        GradientPack<F::N>::zero(slot.gradient(), F::kWideWeights || slot.gradientIsWide(), w);
      });
    }
  }
  if (faults) reportUnusable(args.tables, args.chunks[blockIdx.x].slot);
  if (args.sums) ChunkSquares::store(args.sums);
}

template <class F>
__device__ void previewChunk(const ChunkArgs& args) {
  const Chunk chunk = args.chunks[blockIdx.x];
  const Slot& slot = share(args.tables.slots[chunk.slot]);
  if (slot.step.verdict != Verdict::kApply) return;
  Squares ofDirection, ofWeights;
#pragma unroll 1
  for (int turn = 0; turn < F::kTurns; turn++) {
    const Window window = Window::of<F::N>(slot, chunk.index, turn);
    if (window.mask) F(slot, window, window.first).preview(ofDirection, ofWeights);
  }
  const double direction = blockSum(ofDirection.total());
  const double weights = blockSum(ofWeights.total());
  if (threadIdx.x == 0) {
    args.sums[2 * int64_t{blockIdx.x}] = direction;
    args.sums[2 * int64_t{blockIdx.x} + 1] = weights;
  }
}

// Each thread takes one pack of one distinct row, whose summed values rows.cu has left in order.
template <class F>
__device__ void updateRows(const RowArgs& args) {
  const Slot& slot = share(args.tables.slots[args.slot]);
  const uint32_t packs = (args.width + F::N - 1) / F::N;
  const int64_t thread = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t position = thread / packs;
  if (slot.step.verdict != Verdict::kApply || position >= args.count) return;
  if (!args.startsRow(position)) return;
  const int64_t column = thread % packs * F::N;
  Window window = Window::within<F::N>(column, args.width);
  window.first += args.row(position) * args.width;
  if (F(slot, window, position * args.width + column).update(false))
    reportUnusable(args.tables, args.slot);
}

#define RULE_KERNEL(name, Args, pass, ...)                                      \
  DESCENT_KERNEL_BOUNDED(name, kThreads, (Frame<__VA_ARGS__>::kBlocks), Args) { \
    pass<Frame<__VA_ARGS__>>(args);                                             \
  }

// A name has the number of states, and ends in those of WeightFormat.java and Storage.java.
#define UNBLOCKED_KERNELS(name, Args, pass, ...)                                           \
  RULE_KERNEL(name##_F32_FULL, Args, pass, __VA_ARGS__, Fp32, kFull)                       \
  RULE_KERNEL(name##_BF16_RESIDUAL_FULL, Args, pass, __VA_ARGS__, ResidualBf16, kFull)     \
  RULE_KERNEL(name##_F16_MASTER_FULL, Args, pass, __VA_ARGS__, MasteredF16, kFull)         \
  RULE_KERNEL(name##_F32_BF16, Args, pass, __VA_ARGS__, Fp32, kBf16)                       \
  RULE_KERNEL(name##_BF16_STOCHASTIC_BF16, Args, pass, __VA_ARGS__, StochasticBf16, kBf16) \
  RULE_KERNEL(name##_F16_MASTER_BF16, Args, pass, __VA_ARGS__, MasteredF16, kBf16)

#define CHUNK_KERNELS(name, pass, ...)                                                     \
  UNBLOCKED_KERNELS(name, ChunkArgs, pass, __VA_ARGS__)                                    \
  RULE_KERNEL(name##_F32_COMPACT, ChunkArgs, pass, __VA_ARGS__, Fp32, kCompact)            \
  RULE_KERNEL(name##_BF16_CORRECTION_COMPACT, ChunkArgs, pass, __VA_ARGS__, CorrectedBf16, \
              kCompact)                                                                    \
  RULE_KERNEL(name##_F16_MASTER_COMPACT, ChunkArgs, pass, __VA_ARGS__, MasteredF16, kCompact)

// A rule with optional states has kernels without them and with all, since they cost registers.
#ifdef RULES_WITHOUT_KERNELS
#define UPDATE_KERNELS(Rule, states)
#define PREVIEW_KERNELS(Rule, states)
#define ROW_KERNELS(Rule, states)
#else
#define UPDATE_KERNELS(Rule, states) CHUNK_KERNELS(update_##states, updateChunk, Rule, states)
#define PREVIEW_KERNELS(Rule, states) CHUNK_KERNELS(preview_##states, previewChunk, Rule, states)
#define ROW_KERNELS(Rule, states) \
  UNBLOCKED_KERNELS(update_rows_##states, RowArgs, updateRows, Rule, states)
#endif
