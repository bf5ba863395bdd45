// Schedule-free AdamW. Mirrors ScheduleFreeAdamWFormula.java.
#include "rule.cuh"

struct ScheduleFreeAdamW {
  static constexpr StateKind kStates[] = {kUnsigned, kSigned.atLeast(kFull)};
  struct Settings {
    double beta1, beta2, epsilon, weightDecay;
  };

  Beta beta2;
  float rootBias, epsilon, weightDecay, share, stepSize, offsetStep;

  __device__ ScheduleFreeAdamW(const Settings& s, StepInfo t)
      : beta2(s.beta2),
        rootBias(sqrt(correction(s.beta2, t.step))),
        epsilon(s.epsilon * sqrt(correction(s.beta2, t.step))),
        weightDecay(s.weightDecay),
        share(1 / t.weightedSteps),
        stepSize(t.rate * (1 - s.beta1 * (1 - 1 / t.weightedSteps))),
        offsetStep(t.rate * s.beta1) {}

  __device__ float update(Element& e) const {
    float &secondMoment = e.state[0], &iterateOffset = e.state[1];
    secondMoment = beta2.mixSquare(secondMoment, e.gradient);
    const float scaled = quotient(rootBias * e.gradient, squareRoot(secondMoment) + epsilon);
    const float u = scaled + weightDecay * e.weight;
    const float change = stepSize * u - share * iterateOffset;
    const float moved = iterateOffset - offsetStep * u;
    iterateOffset = moved - share * moved;
    return change;
  }
};

UPDATE_KERNELS(ScheduleFreeAdamW, 2)
