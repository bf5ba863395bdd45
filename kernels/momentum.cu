// Gradient descent with momentum. Mirrors MomentumFormula.java.
#include "rule.cuh"

struct Momentum {
  static constexpr StateKind kStates[] = {kSigned};
  struct Settings {
    double momentum, dampening, inVelocity;
  };

  float momentum, gradientFactor, stepSize;

  __device__ Momentum(const Settings& s, StepInfo t)
      : momentum(s.momentum),
        gradientFactor((t.step == 1 ? 1 : 1 - s.dampening) * (s.inVelocity ? -t.rate : 1)),
        stepSize(s.inVelocity ? -1 : t.rate) {}

  __device__ float update(Element& e) const {
    float& velocity = e.state[0];
    velocity = momentum * velocity + gradientFactor * e.gradient;
    return stepSize * velocity;
  }
};

UPDATE_KERNELS(Momentum, 1)
