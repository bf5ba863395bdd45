// What runs before the update. It decides whether the step is applied, works out each tensor's
// coefficients with one thread for each, and advances the counters. Mirrors CpuCounters.java.
#define RULES_WITHOUT_KERNELS
#include "rules.inc"  // The Makefile writes it: every rule's file, and FOR_EACH_RULE.

constexpr int kMaxSkipStreak = 50;
constexpr double kMaxLossScale = 0x1p60;

// Written by CudaEngine.java.
struct PrepareArgs {
  Tables tables;
  int64_t slotCount;
  int64_t* stepCounts;
  double* skipCauses;
  const double* schedule;
  int64_t lastScheduleStep;
  const double* sums;
  int64_t sumCount;
  int64_t measuresNorm, normIsReduced;
  double clipNorm, averageDecay, growth, backoff;
  int64_t growthInterval, debiasesAverage;
  unsigned* finishedBlocks;  // 0 between launches.
  int64_t isUnfinished;      // A later part of this step will advance the run's counters.
};

// Java's String.hashCode.
__host__ __device__ constexpr uint32_t hashOf(const char* name, uint32_t hash = 0) {
  return *name ? hashOf(name + 1, 31 * hash + *name) : hash;
}

template <class Rule>
__device__ void prepareAs(Step& step, const Group& group, StepInfo info) {
  static_assert(sizeof(Rule) <= sizeof step.rule);
  static_assert(sizeof(typename Rule::Settings) <= sizeof group.settings);
  const auto& settings = *reinterpret_cast<const typename Rule::Settings*>(group.settings);
  *reinterpret_cast<Rule*>(step.rule) = Rule(settings, info);
}

__device__ void prepareRule(Step& step, const Group& group, StepInfo info) {
#define PREPARE_CASE(file, Rule) \
  case hashOf(file):             \
    return prepareAs<Rule>(step, group, info);
  switch (uint32_t(group.family)) {
    FOR_EACH_RULE(PREPARE_CASE)
    default:
      __trap();
  }
}

__device__ void prepareSlot(const PrepareArgs& args, int64_t index, double factor, float clip) {
  Slot& slot = args.tables.slots[index];
  const Group& group = args.tables.groups[slot.group];
  const int64_t count = ++args.stepCounts[index];
  const double rate = group.rate * factor;
  Step& step = slot.step;
  StepInfo info{rate, count, slot.isSparse != 0};
  if (slot.rateHistory) static_cast<RateHistory*>(slot.rateHistory)->advance(info);
  prepareRule(step, group, info);
  step.unscale = args.tables.unscale();
  step.limit = args.tables.clipValue;
  step.rescale = group.maximize ? -clip : clip;
  step.coupledDecay = group.coupledDecay;
  step.decoupledDecay = rate * group.decoupledDecay;
  step.decayThreshold = group.decaysCautiously ? 0 : -INFINITY;
  step.averageWeight =
      (1 - args.averageDecay) / (args.debiasesAverage ? correction(args.averageDecay, count) : 1);
  step.noise =
      Noise::counter(args.tables.control->seed, slot.noiseStream, count, slot.firstElement);
  step.isFirst = count == 1;
  args.tables.reported[index] = 0;
}

__device__ void countStep(const PrepareArgs& args, bool applied) {
  Control& control = *args.tables.control;
  const bool grows = applied && control.goodStreak + 1 >= args.growthInterval;
  const double next = control.lossScale * (!applied ? args.backoff : grows ? args.growth : 1);
  (applied ? control.steps : control.skippedSteps)++;
  control.goodStreak = applied && !grows ? control.goodStreak + 1 : 0;
  control.skipStreak = applied ? 0 : control.skipStreak + 1;
  control.usedLossScale = control.lossScale;
  control.lossScale = fmin(fmax(next, 1 / kMaxLossScale), kMaxLossScale);
  if (!applied && control.skipStreak % kMaxSkipStreak == 0) {
    args.tables.faults->raise(&args.tables.faults->skipStreak);
  }
}

// Moves the norm's flag to where the report reads it.
__device__ void collectSkipCause(const PrepareArgs& args, int64_t index) {
  args.skipCauses[index] = args.tables.nonFinite[index];
  args.tables.nonFinite[index] = 0;
}

// One thread of each block calls this. It returns true in the last block, which then sees all other
// blocks' writes.
__device__ bool finishesLast(unsigned* finishedBlocks) {
  if (gridDim.x == 1) return true;
  __threadfence();
  const bool isLast = atomicInc(finishedBlocks, gridDim.x - 1) == gridDim.x - 1;
  __threadfence();
  return isLast;
}

// Leaves this rank's squared norm where the caller's hook can sum it with the others. After a
// bad row index it is NaN, which makes all ranks skip the step, and so stay together.
DESCENT_KERNEL(total_norm, kThreads, PrepareArgs) {
  for (int64_t i = threadIdx.x; i < args.slotCount; i += kThreads) collectSkipCause(args, i);
  const double total = blockSum(args.sums, args.sumCount);
  if (threadIdx.x == 0) args.tables.control->squaredNorm = *args.tables.refused ? NAN : total;
}

// Every block adds the same sums in the same order, and so makes the same decision.
DESCENT_KERNEL(prepare, kThreads, PrepareArgs) {
  Control& control = *args.tables.control;
  double squaredNorm = 0;
  if (args.measuresNorm) {
    squaredNorm = args.normIsReduced ? control.squaredNorm : blockSum(args.sums, args.sumCount);
  }

  const bool refused = *args.tables.refused && !args.normIsReduced;
  const bool applied = sqrt(squaredNorm) <= DBL_MAX;
  const Action action = refused ? Action::kNothing : applied ? Action::kApply : Action::kSkip;
  const bool unexplained = action == Action::kSkip && !(args.backoff < 1 && control.lossScale > 1);
  const float clip = fmin(1.0, args.clipNorm / (sqrt(squaredNorm) + 1e-6));
  const int64_t last = args.lastScheduleStep;
  const double factor = args.schedule[control.steps < last ? control.steps : last];
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < args.slotCount) {
    if (args.measuresNorm && !args.normIsReduced) collectSkipCause(args, i);
    Slot& slot = args.tables.slots[i];
    slot.step.action = slot.gradientWord ? action : Action::kNothing;
    if (slot.step.action == Action::kApply) prepareSlot(args, i, factor, clip);
    if (unexplained && args.skipCauses[i] != 0)
      args.tables.faults->raise(i, FaultFlags::kSkipCause);
  }
  if (args.isUnfinished) return;
  __syncthreads();  // Every thread has read the counters.
  if (threadIdx.x != 0 || !finishesLast(args.finishedBlocks)) return;
  *args.tables.refused = 0;
  if (refused) return;
  if (args.measuresNorm) control.squaredNorm = squaredNorm;
  control.factor = factor;
  if (unexplained) args.tables.faults->raise(&args.tables.faults->unexplainedSkip);
  countStep(args, applied);
}
