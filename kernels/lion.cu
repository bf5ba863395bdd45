// Lion. Mirrors LionFormula.java.
#include "rule.cuh"

struct Lion {
  static constexpr StateKind kStates[] = {kSigned.atLeast(kBf16)};
  struct Settings {
    double beta1, beta2;
  };

  Beta beta1, beta2;
  float rate;

  __device__ Lion(const Settings& s, StepInfo t) : beta1(s.beta1), beta2(s.beta2), rate(t.rate) {}

  __device__ float update(Element& e) const {
    float& firstMoment = e.state[0];
    const float blend = beta1.mix(firstMoment, e.gradient);
    firstMoment = beta2.mix(firstMoment, e.gradient);
    return rate * sign(blend);
  }
};

UPDATE_KERNELS(Lion, 1)
