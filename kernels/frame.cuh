// One thread's pass of a rule over one pack, with the stages around it. Mirrors Frame.java.
#pragma once

#include "gradient.cuh"
#include "sums.cuh"
#include "terms.cuh"

// The first kCount of a rule's states, each in its format. each(f) calls f(format, index).
template <Storage kStorage, int N, class Rule, int kCount>
struct StatePacks {
  static constexpr bool kHasSign = Rule::kStates[kCount - 1].isSigned;
  static constexpr bool kMayBeAbsent = Rule::kStates[kCount - 1].mayBeAbsent;
  static constexpr bool kStartsAtWeight = Rule::kStates[kCount - 1].startsAtWeight;
  static constexpr Storage kNarrowest = Rule::kStates[kCount - 1].narrowest;
  static constexpr Storage kOwn = kStorage < kNarrowest ? kStorage : kNarrowest;

  StatePacks<kStorage, N, Rule, kCount - 1> earlier;
  std::conditional_t<kOwn == kFull, Fp32<N>,
                     std::conditional_t<kOwn == kBf16, StochasticBf16<N>, Compact<N, kHasSign>>>
      last{};

  // Rounds the new values to their formats. Subnormals are flushed to zero, since a decaying
  // velocity would otherwise stay subnormal for ever. Second moments have a floor instead, and
  // compact blocks round subnormals to zero themselves.
  __device__ void set(const Slot& slot, const Element (&elements)[N], Window window, Window changed,
                      Noise noise) {
    earlier.set(slot, elements, window, changed, noise);
    float values[N];
#pragma unroll
    for (int j = 0; j < N; j++) values[j] = elements[j].state[kCount - 1];
    if constexpr (kOwn == kCompact) {
      if (!isPresent(slot)) return;
      if (!changed.isWide) {
        // Unchanged elements are encoded again from their old values. Reloading those saves
        // registers.
        last.load(slot.states[kCount - 1], slot.scales[kCount - 1], {window.first, window.mask});
#pragma unroll
        for (int j = 0; j < N; j++) values[j] = changed.has(j) ? values[j] : last.value(j);
      }
      last.encode(values, noise);
    } else {
#pragma unroll
      for (int j = 0; j < N; j++) {
        last.set(j, kHasSign && fabsf(values[j]) < FLT_MIN ? 0 : values[j], noise + j);
      }
    }
  }

  __device__ static bool isPresent(const Slot& slot) {
    return !kMayBeAbsent || slot.states[kCount - 1];
  }

  template <class F>
  __device__ void eachPresent(const Slot& slot, F f) {
    earlier.eachPresent(slot, f);
    if (isPresent(slot)) f(last, kCount - 1);
  }

  template <class F>
  __device__ void each(F f) {
    earlier.each(f);
    f(last, kCount - 1);
  }

  // Calls f(index). Such a rule must not use the state's old value in its first step.
  template <class F>
  __device__ void eachStartingAtWeight(F f) {
    earlier.eachStartingAtWeight(f);
    if constexpr (kStartsAtWeight) f(kCount - 1);
  }
};

template <Storage kStorage, int N, class Rule>
struct StatePacks<kStorage, N, Rule, 0> {
  __device__ void set(const Slot&, const Element (&)[N], Window, Window, Noise) {}

  template <class F>
  __device__ void eachPresent(const Slot&, F) {}

  template <class F>
  __device__ void each(F) {}

  template <class F>
  __device__ void eachStartingAtWeight(F) {}
};

// The coefficients that prepare.cu has worked out for a tensor's step.
template <class Rule>
__device__ const Rule& ruleOf(const Slot& slot) {
  return *reinterpret_cast<const Rule*>(slot.step.rule);
}

// A pack of a whole-tensor rule's work array. Mirrors Formula.WorkSource.
struct NoWork {
  // Whether the dry run writes the array, through set(j, direction) and store(slot, window).
  // Otherwise it reads the array, as the update does.
  static constexpr bool kTakesDirection = false;

  __device__ void load(const Slot&, Window) {}
  __device__ float value(int) const { return 0; }
};

template <class Rule, int N, class = void>
struct WorkOf : NoWork {};

template <class Rule, int N>
struct WorkOf<Rule, N, std::void_t<typename Rule::template Work<N>>> : Rule::template Work<N> {};

template <class Rule, int kStateCount, template <int> class WeightFormat, Storage kStorage>
struct Frame {
  static constexpr bool kWideWeights = std::is_same_v<WeightFormat<4>, Fp32<4>>;
  static constexpr bool kF16 = std::is_same_v<WeightFormat<4>, MasteredF16<4>>;
  // Eight elements give 16-bit arrays 16-byte loads, where the registers can hold that many.
  static constexpr int N = kStorage == kFull && (kWideWeights || kF16) ? kWidePack : 8;
  static constexpr int kIterations = kChunk / (N * kThreads);
  // Blocks on a multiprocessor. With 1,024 threads there, each has 64 registers; a thread that has
  // more bytes in flight gets 80 or 128.
  static constexpr int kBlocks = (N == 4 ? 1024 : kStateCount < 3 ? 768 : 512) / kThreads;

  const Slot& slot;
  const Window window;
  const bool gradientIsWide;
  GradientPack<N> gradients;
  WeightFormat<N> weights;
  StatePacks<kStorage, N, Rule, kStateCount> states;

  // Starts every load before it uses any.
  __device__ Frame(const Slot& slot, Window window, int64_t firstGradient)
      : slot(slot), window(window), gradientIsWide(kWideWeights || slot.gradientIsWide()) {
    window.specialize<N>([&](Window w) {
      gradients.load(slot.gradient(), gradientIsWide, {firstGradient, w.mask, w.isWide});
      weights.load(slot.weight, slot.extra, w);
      states.eachPresent(
          slot, [&](auto& state, int i) { state.load(slot.states[i], slot.scales[i], w); });
    });
    gradients.unscaleAndClipAll(gradientIsWide, kF16, slot.step.unscale, slot.step.limit);
  }

  // Whether a chunk lies within its tensor, and starts on a 16-byte boundary of every array.
  __device__ static bool isWide(const Slot& slot, uint32_t chunk) {
    uintptr_t addresses = uintptr_t(slot.gradient()) | uintptr_t(slot.weight) |
                          uintptr_t(slot.extra) | uintptr_t(slot.average);

#pragma unroll
    for (int i = 0; i < kStateCount; i++) addresses |= uintptr_t(slot.states[i]);
    return addresses % 16 == 0 && slot.lead == 0 && (chunk + int64_t{1}) * kChunk <= slot.size;
  }

  __device__ const Rule& rule() const { return ruleOf<Rule>(slot); }

  __device__ float gradient(int j) const { return gradients.value(j, true, kF16); }

  // Clips by norm, maximizes and adds coupled decay. Each choice is made once for the pack.
  __device__ void finishGradients() {
    const float rescale = slot.step.rescale, decay = slot.step.coupledDecay;
#pragma unroll
    for (int j = 0; j < N; j++) gradients.set(j, gradient(j) * rescale);
    if (decay != 0) {
#pragma unroll
      for (int j = 0; j < N; j++) gradients.set(j, gradient(j) + decay * weights.value(j));
    }
  }

  __device__ Element element(int j) {
    const Step& step = slot.step;
    Element e{weights.value(j), gradient(j)};
    states.each([&](auto& state, int i) { e.state[i] = state.value(j); });
    e.tensorFactor = step.factor;
    return e;
  }

  __device__ bool statesFit(int j, const Element& e, Noise noise) {
    bool fit = true;
    states.each([&](auto& state, int i) { fit &= state.fits(j, e.state[i], noise); });
    return fit;
  }

  // Changes the weights and the state. Returns the mask of the elements that it had to leave alone.
  __device__ uint32_t update(bool measures) {
    WorkOf<Rule, N> work;
    work.load(slot, window);
    if (slot.average && slot.step.isFirst) startAtWeight(slot.average);
    states.eachStartingAtWeight([&](int i) {
      if (slot.step.isFirst) startAtWeight(slot.states[i]);
    });
    if (measures) {
      measure(ChunkSquares::kGradient, window, [&](int j) { return gradient(j); });
      measure(ChunkSquares::kWeight, window, [&](int j) { return weights.value(j); });
    }
    finishGradients();
    const Noise noise = Noise::at(slot.step.noise, window.first);
    Element elements[N];
    float next[N];
    float total = 0;  // The sum of the magnitudes to check. A NaN propagates.
#pragma unroll
    for (int j = 0; j < N; j++) {
      Element& e = elements[j] = element(j);
      e.work = work.value(j);
      float change = rule().update(e);
      if (slot.step.decoupledDecay != 0 && !(change * e.weight < slot.step.decayThreshold)) {
        change += slot.step.decoupledDecay * e.weight;
      }
      // |g| * -0 adds nothing for a finite g, and otherwise gives NaN. So the guard need not keep g
      // in a register.
      next[j] = __fmaf_rn(fabsf(gradient(j)), -0.0f, e.weight - change);
      total += weights.magnitude(j, next[j]);
      states.each([&](auto&, int i) { total += fabsf(e.state[i]); });
    }
    Window changed = window;
    if (!(total < kSafe)) changed = {window.first, window.mask & finiteMask(elements, next, noise)};
    if (measures) {
      WeightFormat<N> old;  // Reloading them saves registers when nothing is measured.
      old.load(slot.weight, slot.extra, {window.first, window.mask});
      measure(ChunkSquares::kChange, changed, [&](int j) { return next[j] - old.value(j); });
    }
#pragma unroll
    for (int j = 0; j < N; j++) weights.set(j, next[j], noise + j);
    if (slot.average) moveAverage(next, changed, noise);
    states.set(slot, elements, window, changed, noise);
    changed.specialize<N>([&](Window w) {
      const Window all = w.isWide ? w : Window{window.first, window.mask};
      weights.store(slot.weight, slot.extra, all, w);
      states.eachPresent(
          slot, [&](auto& state, int i) { state.store(slot.states[i], slot.scales[i], all, w); });
    });
    return changed.mask ^ window.mask;
  }

  template <class F>
  __device__ static void measure(int sum, Window counted, F value) {
    float squares = ChunkSquares::own(sum);
#pragma unroll
    for (int j = 0; j < N; j++) {
      if (counted.has(j)) squares = __fmaf_rn(value(j), value(j), squares);
    }
    ChunkSquares::own(sum) = squares;
  }

  // The mask of the elements in which nothing is or would become NaN or infinite.
  __device__ uint32_t finiteMask(const Element (&elements)[N], const float (&next)[N],
                                 Noise noise) {
    uint32_t mask = 0;
#pragma unroll
    for (int j = 0; j < N; j++) {
      mask |= (statesFit(j, elements[j], noise + j) & weights.fits(j, next[j], noise + j)) << j;
    }
    return mask;
  }

  // The dry run that sums the squares of the direction and of the weights. It adds four at a time
  // in fp32, whatever N is, so that a master gets the same factor as an fp32 weight.
  __device__ void dryRun(double& directionSquares, double& weightSquares) {
    SumOfSquares ofDirection, ofWeights;
    using Work = WorkOf<Rule, N>;
    Work work{};
    if constexpr (!Work::kTakesDirection) work.load(slot, window);
    finishGradients();
#pragma unroll
    for (int j = 0; j < N; j++) {
      Element e = element(j);
      if constexpr (!Work::kTakesDirection) e.work = work.value(j);
      const float direction = rule().direction(e);
      if (window.has(j) && isFinite(gradient(j)) && isFinite(direction) && isFinite(e.weight) &&
          statesFit(j, e, Noise::at(slot.step.noise, window.first + j))) {
        ofDirection.add(direction);
        ofWeights.add(e.weight);
        if constexpr (Work::kTakesDirection) work.set(j, direction);
      }
      if (j % 4 == 3) {
        directionSquares += ofDirection.total();
        weightSquares += ofWeights.total();
        ofDirection = ofWeights = {};
      }
    }
    if constexpr (Work::kTakesDirection) work.store(slot, window);
  }

  // The first step starts an average from the weight that it finds, if that is finite.
  __device__ void startAtWeight(void* array) {
    float* average = static_cast<float*>(array) + window.first;
#pragma unroll
    for (int j = 0; j < N; j++) {
      if (window.has(j) && isFinite(weights.value(j))) average[j] = weights.value(j);
    }
  }

  // Mirrors WeightAverage.java.
  __device__ void moveAverage(const float (&next)[N], Window changed, Noise noise) {
    Fp32<N> average;
    average.bits.load(slot.average, changed);
#pragma unroll
    for (int j = 0; j < N; j++) {
      const float old = average.value(j), share = slot.step.averageWeight;
      float moved = addStochastically(old, share * (next[j] - old), noise + j);
      if (!isFinite(moved)) moved = old - share * old + share * next[j];
      if (isFinite(moved)) average.bits.set(j, __float_as_uint(moved));
    }
    average.bits.store(slot.average, changed);
  }
};
