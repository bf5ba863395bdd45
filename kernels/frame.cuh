// One thread's pass of a rule over one pack, with the stages around it. Mirrors Frame.java.
#pragma once

#include "gradient.cuh"
#include "sums.cuh"
#include "terms.cuh"

enum Storage { kFull, kBf16, kCompact };

template <Storage kStorage, int N, int kIndex, Kind kKind>
using StateFormat = std::conditional_t<
    kStorage == kFull, Fp32<N>,
    std::conditional_t<kStorage == kBf16, StochasticBf16<N, 1 + kIndex>, Compact<N, kKind>>>;

// The first kCount of a rule's states, each in its format. each(f) calls f(format, index).
template <Storage kStorage, int N, class Rule, int kCount>
struct StatePacks {
  StatePacks<kStorage, N, Rule, kCount - 1> earlier;
  static constexpr Kind kLastKind = Rule::kStates[kCount - 1];
  StateFormat<kStorage, N, kCount - 1, kLastKind> last{};

  __device__ bool isSigned(int i) const {
    return i == kCount - 1 ? kLastKind == kSigned : earlier.isSigned(i);
  }

  template <class F>
  __device__ void each(F f) {
    earlier.each(f);
    f(last, kCount - 1);
  }
};

template <Storage kStorage, int N, class Rule>
struct StatePacks<kStorage, N, Rule, 0> {
  __device__ bool isSigned(int) const { return false; }

  template <class F>
  __device__ void each(F) {}
};

template <class Rule, class = void>
constexpr bool kOrthogonalizes = false;
template <class Rule>
constexpr bool kOrthogonalizes<Rule, std::void_t<typename Rule::Orthogonalizes>> = true;

template <class Rule, int kStateCount, template <int> class WeightFormat, Storage kStorage>
struct Frame {
  static constexpr bool kWideWeights = std::is_same_v<WeightFormat<4>, Fp32<4>>;
  static constexpr bool kF16 = std::is_same_v<WeightFormat<4>, MasteredF16<4>>;
  // Eight elements give 16-bit arrays 16-byte loads, where the registers can hold that many.
  static constexpr int N = kStorage == kFull && (kWideWeights || kF16) ? kWidePack : 8;
  static constexpr int kTurns = kChunk / (N * kThreads);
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
    gradients.load(slot.gradient(), gradientIsWide, {firstGradient, window.from, window.to});
    weights.load(slot.weight, slot.extra, window);
    states.each([&](auto& state, int i) {
      if (slot.states[i]) state.load(slot.states[i], slot.scales[i], window);
    });
  }

  __device__ const Rule& rule() const { return *reinterpret_cast<const Rule*>(slot.step.rule); }

  __device__ float rawGradient(int j) const { return gradients.value(j, gradientIsWide, kF16); }

  __device__ Element element(int j) {
    const Step& step = slot.step;
    Element e{weights.value(j), intake(rawGradient(j), step.unscale, step.limit) * step.rescale};
    if (step.coupledDecay != 0) e.gradient += step.coupledDecay * e.weight;
    states.each([&](auto& state, int i) { e.state[i] = state.value(j); });
    e.tensorFactor = step.factor;
    return e;
  }

  __device__ bool statesFit(int j, const Element& e, Noise noise) {
    bool fit = true;
    states.each([&](auto& state, int i) { fit &= state.fits(j, e.state[i], noise); });
    return fit;
  }

  // Changes the weights and the state. Returns whether it had to leave an element as it was.
  __device__ bool update() {
    Pack<uint16_t, N> orthogonalized{};
    if constexpr (kOrthogonalizes<Rule>) orthogonalized.load(slot.direction, window);
    if (slot.average && slot.step.isFirst) startAverage();
    float next[N];
    bool faulty = false;
#pragma unroll
    for (int j = 0; j < N; j++) {
      const Noise noise(slot.step.noise, window.first + j);
      Element e = element(j);
      e.orthogonalized = fromBf16(orthogonalized[j]);
      float change = rule().update(e);
      if (slot.step.decoupledDecay != 0) change += slot.step.decoupledDecay * e.weight;
      next[j] = e.weight - change;
      const bool usable =
          isFinite(rawGradient(j)) & statesFit(j, e, noise) & weights.fits(j, next[j], noise);
      if (usable && window.has(j)) {
        weights.set(j, next[j], noise);
        // A subnormal is stored as zero: a fading velocity would otherwise stay one for ever. The
        // caches of squares have a floor instead, and compact blocks round their own to zero.
        states.each([&](auto& state, int i) {
          const bool fades = kStorage != kCompact && states.isSigned(i);
          state.set(j, fades && fabsf(e.state[i]) < FLT_MIN ? 0 : e.state[i], noise);
        });
      } else {
        faulty |= window.has(j);
        next[j] = NAN;
      }
    }
    weights.store(slot.weight, slot.extra, window, 0);
    if (slot.average) moveAverage(next);
    states.each([&](auto& state, int i) {
      if (slot.states[i]) state.store(slot.states[i], slot.scales[i], window, slot.step.noise);
    });
    return faulty;
  }

  // The dry run that measures the direction and the weights, and keeps Muon's direction.
  __device__ void preview(Squares& ofDirection, Squares& ofWeights) {
    Pack<uint16_t, N> directions{};
#pragma unroll
    for (int j = 0; j < N; j++) {
      Element e = element(j);
      const float direction = rule().direction(e);
      if (window.has(j) && isFinite(rawGradient(j)) && isFinite(direction) && isFinite(e.weight) &&
          statesFit(j, e, Noise(slot.step.noise, window.first + j))) {
        ofDirection.add(direction);
        ofWeights.add(e.weight);
        directions.set(j, toBf16(direction));
      }
    }
    if constexpr (kOrthogonalizes<Rule>) directions.store(slot.direction, window);
  }

  // The first step starts the average from the weight that it finds, if that is finite.
  __device__ void startAverage() {
    float* average = static_cast<float*>(slot.average) + window.first;
#pragma unroll
    for (int j = 0; j < N; j++) {
      if (window.has(j) && isFinite(weights.value(j))) average[j] = weights.value(j);
    }
  }

  // Runs once the weights' registers are free. An element that was left has NaN in `next`.
  __device__ void moveAverage(const float (&next)[N]) {
    Fp32<N> average;
    average.bits.load(slot.average, window);
#pragma unroll
    for (int j = 0; j < N; j++) {
      const float moved = average.value(j) + slot.step.averageWeight * (next[j] - average.value(j));
      if (isFinite(moved)) average.bits.set(j, __float_as_uint(moved));
    }
    average.bits.store(slot.average, window);
  }
};
