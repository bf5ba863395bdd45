// The tables that describe a step. Structs.java declares the same layouts.
#pragma once

#include "tuning.cuh"

// Mirror RuleSpec.java.
constexpr int kMaxStates = 3, kMaxSettings = 16, kMaxCoefficients = 16;

// Mirrors Control.java.
struct Control {
  int64_t steps, skippedSteps, skipStreak, goodStreak;
  uint64_t seed;
  double squaredNorm, factor;
  float lossScale, usedLossScale;
};

// Written by Tables.java.
struct Group {
  double rate;
  int64_t family, maximize, decaysCautiously;
  double coupledDecay, decoupledDecay;
  double settings[kMaxSettings];  // The rule's own Settings.
};

enum class Action : int {
  kApply,
  kSkip,     // Only zero the gradients.
  kNothing,  // There is no gradient, or the whole step is refused.
};

// What prepare.cu works out for one tensor. The update kernels only read it.
struct Step {
  float rule[kMaxCoefficients];  // The rule's own coefficients.
  float unscale, limit, rescale, coupledDecay, decoupledDecay, averageWeight;
  float factor;  // A whole-tensor rule's tensorFactor, which finish_norms adds.
  uint32_t noise;
  int isFirst;
  Action action;
  float decayThreshold;  // Decoupled decay is skipped where change * weight is below this.
};

// Written by Tables.java.
struct Slot {
  uint64_t gradientWord;  // Its address, plus 1 if it is fp32; 0 if there is none.
  void *weight, *extra, *average, *work;
  void *states[kMaxStates], *scales[kMaxStates];  // Null where the options leave a state unused.
  int64_t size, lead, firstElement, group, isF16, isSparse;
  uint64_t noiseStream;
  Step step;  // On a 16-byte boundary, so that the kernels read it in wide loads.
  void* rateHistory;

  __device__ void* gradient() const { return reinterpret_cast<void*>(gradientWord & ~1ull); }
  __device__ bool gradientIsWide() const { return gradientWord & 1; }
};
static_assert(sizeof(Slot) == 33 * 8);

// The elements from index * kChunk - lead on.
struct Chunk {
  uint32_t slot, index;
};

// Pinned host memory, which Java reads without waiting. Mirrors FaultFlags.java.
struct FaultFlags {
  enum Fault { kNonFinite, kBadRows, kSkipCause };
  volatile int any, skipStreak, unexplainedSkip;

  __device__ void raise(volatile int* flag) {
    *flag = 1;
    __threadfence_system();
    any = 1;
  }
  __device__ void raise(int64_t slot, Fault fault) {
    raise(&unexplainedSkip + 1 + 3 * slot + fault);
  }
};

// The start of every step kernel's arguments. Written by Tables.java.
struct Tables {
  Slot* slots;
  const Group* groups;
  Control* control;
  FaultFlags* faults;
  int* reported;   // For each slot, whether this step has raised a fault.
  int* nonFinite;  // For each slot, set by the norm and cleared by prepare.
  int* refused;    // Set when a row index is out of range; prepare clears it.
  const double* gradientScale;
  double clipValue;
  int64_t zeroesGradients;

  __device__ float unscale() const { return float(*gradientScale / control->lossScale); }
};

struct ChunkArgs {
  Tables tables;
  const Chunk* chunks;
  int64_t chunkCount;
  double* sums;  // Where a pass leaves each block's sums. Null for an update that takes none.
};

// The sums that the dry run of a whole-tensor rule leaves for one tensor.
struct WholeTensor {
  int64_t slot;
  const double* sums;  // For each chunk, of the squared direction and of the squared weights.
  int64_t chunkCount;
};

struct WholeArgs {
  Tables tables;
  const WholeTensor* tensors;
};

// One sparse gradient. Written by SparseTable.java.
struct RowArgs {
  Tables tables;
  int64_t slot, height, width, count;
  const void* indices;
  int64_t indicesAreWide;
  void* values;
  int64_t valuesAreWide;
  double* sums;
  const uint64_t* keys;  // A row in the high half, and its position in the low; sorted in runs.
  uint64_t* sortedKeys;  // Where a pass of the sort writes longer runs.
  int64_t run, ways;     // That pass merges `ways` runs of `run` keys.

  __device__ int64_t row(int64_t position) const { return keys[position] >> 32; }
  __device__ bool startsRow(int64_t position) const {
    return position == 0 || row(position - 1) != row(position);
  }
};
