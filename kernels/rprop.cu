// Rprop. Mirrors RpropFormula.java.
#include "rule.cuh"

struct Rprop {
  static constexpr StateKind kStates[] = {kSigned, kUnsigned.atLeast(kBf16)};
  struct Settings {
    double shrinkage, growth, minStep, maxStep;
  };

  float shrinkage, growth, minStep, maxStep, rate;

  __device__ Rprop(const Settings& s, StepInfo t)
      : shrinkage(s.shrinkage),
        growth(s.growth),
        minStep(s.minStep),
        maxStep(s.maxStep),
        rate(t.rate) {}

  __device__ float update(Element& e) const {
    float &previousSign = e.state[0], &stepSize = e.state[1];
    // Taking signs and clamping would hide NaN and infinity. This term is 0 unless an input is
    // non-finite, and so passes that on to the guard.
    const float zeroIfFinite = 0.0f * e.gradient * previousSign * stepSize;
    const float agreement = sign(e.gradient) * previousSign;
    const float factor = agreement > 0 ? growth : agreement < 0 ? shrinkage : 1;
    // A step size of 0 is one that has not started yet.
    stepSize = fminf(fmaxf((stepSize == 0 ? rate : stepSize) * factor, minStep), maxStep);
    previousSign = agreement < 0 ? 0 : sign(e.gradient);
    return previousSign * stepSize + zeroIfFinite;
  }
};

UPDATE_KERNELS(Rprop, 2)
