// What a rule's file includes. Its macros give the rule a kernel for each format and storage.
#pragma once

#include "frame.cuh"

// Writes at most once for each tensor and step, since the flags are in host memory.
__device__ inline void reportNonFinite(const Tables& tables, int64_t slot) {
  if (atomicExch(tables.reported + slot, 1) == 0)
    tables.faults->raise(slot, FaultFlags::kNonFinite);
}

// Returns a slot's copy in shared memory, where reading it does not queue behind the data's loads.
__device__ inline const Slot& copyToShared(const Slot& slot) {
  __shared__ Slot copy;
  if (threadIdx.x < sizeof slot / 4) {
    reinterpret_cast<uint32_t*>(&copy)[threadIdx.x] =
        reinterpret_cast<const uint32_t*>(&slot)[threadIdx.x];
  }
  __syncthreads();
  return copy;
}

// A warp's threads leave the loop together, which the shuffles of compact blocks need.
template <class F>
__device__ bool warpIsPastEnd(Window window, const Slot& slot) {
  return window.first - int(threadIdx.x % 32) * F::N >= slot.size;
}

template <class F>
__device__ void updateChunk(const ChunkArgs& args) {
  const Chunk chunk = args.chunks[blockIdx.x];
  const Slot& slot = copyToShared(args.tables.slots[chunk.slot]);
  if (slot.step.action == Action::kNothing) return;
  const bool isWide = F::isWide(slot, chunk.index);
  uint32_t faults = 0;
  if (args.sums) ChunkSquares::clear();
#pragma unroll 1
  for (int iteration = 0; iteration < F::kIterations; iteration++) {
    const Window window = Window::of<F::N>(slot, chunk.index, iteration, isWide);
    if (!isWide && warpIsPastEnd<F>(window, slot)) break;
    if (slot.step.action == Action::kApply)
      faults |= F(slot, window, window.first).update(args.sums);
    if (args.tables.zeroesGradients) {
      window.specialize<F::N>([&](Window w) {
        GradientPack<F::N>::zero(slot.gradient(), F::kWideWeights || slot.gradientIsWide(), w);
      });
    }
  }
  if (faults) reportNonFinite(args.tables, args.chunks[blockIdx.x].slot);
  if (args.sums) ChunkSquares::store(args.sums);
}

template <class F>
__device__ void dryRunChunk(const ChunkArgs& args) {
  const Chunk chunk = args.chunks[blockIdx.x];
  const Slot& slot = copyToShared(args.tables.slots[chunk.slot]);
  if (slot.step.action != Action::kApply) return;
  double ofDirection = 0, ofWeights = 0;
#pragma unroll 1
  for (int iteration = 0; iteration < F::kIterations; iteration++) {
    const Window window = Window::of<F::N>(slot, chunk.index, iteration);
    if (window.mask) F(slot, window, window.first).dryRun(ofDirection, ofWeights);
  }
  const double direction = blockSum(ofDirection);
  const double weights = blockSum(ofWeights);
  if (threadIdx.x == 0) {
    args.sums[2 * int64_t{blockIdx.x}] = direction;
    args.sums[2 * int64_t{blockIdx.x} + 1] = weights;
  }
}

// One block for each tensor. Mirrors setTensorFactors in WholeTensors.java.
template <class Rule>
__device__ void finishNorms(const WholeArgs& args) {
  const WholeTensor& tensor = args.tensors[blockIdx.x];
  Slot& slot = args.tables.slots[tensor.slot];
  if (slot.step.action != Action::kApply) return;
  const double direction = blockSum(tensor.sums, tensor.chunkCount, 2);
  const double weights = blockSum(tensor.sums + 1, tensor.chunkCount, 2);
  if (threadIdx.x == 0)
    slot.step.factor = ruleOf<Rule>(slot).tensorFactor(direction, weights, slot.size);
}

// Each thread takes one pack of one distinct row, whose summed values rows.cu has left in order.
template <class F>
__device__ void updateRows(const RowArgs& args) {
  const Slot& slot = copyToShared(args.tables.slots[args.slot]);
  const uint32_t packs = (args.width + F::N - 1) / F::N;
  const int64_t thread = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t position = thread / packs;
  if (slot.step.action != Action::kApply || position >= args.count) return;
  if (!args.startsRow(position)) return;
  const int64_t column = thread % packs * F::N;
  Window window = Window::within<F::N>(column, args.width);
  window.first += args.row(position) * args.width;
  if (F(slot, window, position * args.width + column).update(false))
    reportNonFinite(args.tables, args.slot);
}

#define RULE_KERNEL(name, Args, pass, ...)                                      \
  DESCENT_KERNEL_BOUNDED(name, kThreads, (Frame<__VA_ARGS__>::kBlocks), Args) { \
    pass<Frame<__VA_ARGS__>>(args);                                             \
  }

// Without state, a storage matters only if it decides the weight's format. Mirrors
// KernelChoice.java.
#define IF_STATES_0(...)
#define IF_STATES_1(...) __VA_ARGS__
#define IF_STATES_2(...) __VA_ARGS__
#define IF_STATES_3(...) __VA_ARGS__

// A name has the number of states, and ends in those of WeightFormat.java and Storage.java.
#define UNBLOCKED_KERNELS(name, Args, pass, Rule, states)                                   \
  RULE_KERNEL(name##_F32_FULL, Args, pass, Rule, states, Fp32, kFull)                       \
  RULE_KERNEL(name##_BF16_RESIDUAL_FULL, Args, pass, Rule, states, ResidualBf16, kFull)     \
  RULE_KERNEL(name##_F16_MASTER_FULL, Args, pass, Rule, states, MasteredF16, kFull)         \
  RULE_KERNEL(name##_BF16_STOCHASTIC_BF16, Args, pass, Rule, states, StochasticBf16, kBf16) \
  IF_STATES_##states(RULE_KERNEL(name##_F32_BF16, Args, pass, Rule, states, Fp32, kBf16))   \
      IF_STATES_##states(                                                                   \
          RULE_KERNEL(name##_F16_MASTER_BF16, Args, pass, Rule, states, MasteredF16, kBf16))

#define CHUNK_KERNELS(name, pass, Rule, states)                                                \
  UNBLOCKED_KERNELS(name, ChunkArgs, pass, Rule, states)                                       \
  RULE_KERNEL(name##_BF16_CORRECTION_COMPACT, ChunkArgs, pass, Rule, states, CorrectedBf16,    \
              kCompact)                                                                        \
  IF_STATES_##states(                                                                          \
      RULE_KERNEL(name##_F32_COMPACT, ChunkArgs, pass, Rule, states, Fp32, kCompact))          \
      IF_STATES_##states(RULE_KERNEL(name##_F16_MASTER_COMPACT, ChunkArgs, pass, Rule, states, \
                                     MasteredF16, kCompact))

// A rule with optional states has kernels without them and with all, since they cost registers.
#ifdef RULES_WITHOUT_KERNELS
#define UPDATE_KERNELS(Rule, states)
#define DRY_RUN_KERNELS(Rule, states)
#define ROW_KERNELS(Rule, states)
#else
#define UPDATE_KERNELS(Rule, states) CHUNK_KERNELS(update_##states, updateChunk, Rule, states)
#define DRY_RUN_KERNELS(Rule, states)                        \
  CHUNK_KERNELS(dry_run_##states, dryRunChunk, Rule, states) \
  DESCENT_KERNEL(finish_norms, kThreads, WholeArgs) { finishNorms<Rule>(args); }
#define ROW_KERNELS(Rule, states) \
  UNBLOCKED_KERNELS(update_rows_##states, RowArgs, updateRows, Rule, states)
#endif
