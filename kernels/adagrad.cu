// AdaGrad. Mirrors AdaGradFormula.java.
#include "rule.cuh"

struct AdaGrad {
  static constexpr StateKind kStates[] = {kUnsigned};
  struct Settings {
    double epsilon, epsilonInside, rateDecay;
  };

  Root root;
  float stepSize;

  __device__ AdaGrad(const Settings& s, StepInfo t)
      : root(s.epsilonInside, s.epsilon, s.epsilon),
        stepSize(t.rate / (1 + (t.step - 1) * s.rateDecay)) {}

  __device__ float update(Element& e) const {
    float& cache = e.state[0];
    cache += weightedSquare(1, e.gradient);
    return stepSize * quotient(e.gradient, root(cache));
  }
};

// One cache for each row of a sparse table. It has AdaGrad's coefficients, and row_caches adds the
// table's width to those.
struct RowWiseAdaGrad : AdaGrad {
  uint32_t width;

  template <int N>
  struct Work : NoWork {
    float cache;

    __device__ void load(const Slot& slot, Window window) {
      const int64_t row = window.first / ruleOf<RowWiseAdaGrad>(slot).width;
      cache = static_cast<const float*>(slot.states[0])[row];
    }
    __device__ float value(int) const { return cache; }
  };

  __device__ float update(Element& e) const {
    return stepSize * quotient(e.gradient, root(e.work));
  }
};

#ifndef RULES_WITHOUT_KERNELS
// One thread for each distinct row adds the mean of its finite squares to its cache. If that would
// overflow, the cache stays and the row's gradient becomes NaN. Mirrors RowCaches.java.
DESCENT_KERNEL(row_caches, kThreads, RowArgs) {
  Slot& slot = args.tables.slots[args.slot];
  const int64_t position = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (slot.step.action != Action::kApply || position >= args.count) return;
  if (position == 0) reinterpret_cast<RowWiseAdaGrad*>(slot.step.rule)->width = args.width;
  if (!args.startsRow(position)) return;
  float* values = static_cast<float*>(slot.gradient()) + position * args.width;
  double sums[4] = {};
  for (int64_t first = 0; first < args.width; first += 4) {
#pragma unroll
    for (int j = 0; j < 4; j++) {
      if (first + j >= args.width) continue;
      const float g =
          unscaleAndClip(values[first + j], slot.step.unscale, slot.step.limit) * slot.step.rescale;
      if (isFinite(g)) sums[j] += weightedSquare(1, g);
    }
  }
  float& cache = static_cast<float*>(slot.states[0])[args.row(position)];
  const float next = cache + ((sums[0] + sums[1]) + (sums[2] + sums[3])) / args.width;
  if (isFinite(next)) {
    cache = next;
  } else {
    for (int64_t i = 0; i < args.width; i++) values[i] = NAN;
  }
}
#endif

UPDATE_KERNELS(AdaGrad, 1)
ROW_KERNELS(AdaGrad, 1)
ROW_KERNELS(RowWiseAdaGrad, 0)
