// Adamax. Mirrors AdamaxFormula.java.
#include "rule.cuh"

struct Adamax {
  static constexpr StateKind kStates[] = {kSigned, kUnsigned.atLeast(kBf16)};
  struct Settings {
    double beta1, beta2, epsilon;
  };

  Beta beta1;
  float beta2, epsilon, stepSize;

  __device__ Adamax(const Settings& s, StepInfo t)
      : beta1(s.beta1),
        beta2(s.beta2),
        epsilon(s.epsilon),
        stepSize(t.rate / correction(s.beta1, t.step)) {}

  __device__ float update(Element& e) const {
    float &firstMoment = e.state[0], &infinityNorm = e.state[1];
    firstMoment = beta1.mix(firstMoment, e.gradient);
    infinityNorm = peak(beta2 * infinityNorm, fabsf(e.gradient) + epsilon);
    return stepSize * quotient(firstMoment, infinityNorm);
  }
};

UPDATE_KERNELS(Adamax, 2)
