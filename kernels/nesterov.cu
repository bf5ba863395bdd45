// Nesterov's accelerated gradient. Mirrors NesterovFormula.java.
#include "rule.cuh"

struct Nesterov {
  static constexpr StateKind kStates[] = {kSigned};
  struct Settings {
    double momentum, inVelocity;
  };

  float momentum, gradientFactor, stepSize;

  __device__ Nesterov(const Settings& s, StepInfo t)
      : momentum(s.momentum),
        gradientFactor(s.inVelocity ? -t.rate : 1),
        stepSize(s.inVelocity ? -1 : t.rate) {}

  __device__ float update(Element& e) const {
    float& velocity = e.state[0];
    const float push = gradientFactor * e.gradient;
    velocity = momentum * velocity + push;
    return stepSize * (push + momentum * velocity);
  }
};

UPDATE_KERNELS(Nesterov, 1)
