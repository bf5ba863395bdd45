// AdaGrad. Mirrors AdaGradFormula.java.
#include "rule.cuh"

struct AdaGrad {
  static constexpr Kind kStates[] = {kUnsigned};
  struct Settings {
    double epsilon, epsilonInside, rateDecay;
  };

  Root root;
  float stepSize;

  __device__ AdaGrad(const Settings& s, Clock t)
      : root(s.epsilonInside, s.epsilon, s.epsilon),
        stepSize(t.rate / (1 + (t.step - 1) * s.rateDecay)) {}

  __device__ float update(Element& e) const {
    float& cache = e.state[0];
    cache += weightedSquare(1, e.gradient);
    return stepSize * quotient(e.gradient, root(cache));
  }
};

UPDATE_KERNELS(AdaGrad, 1)
ROW_KERNELS(AdaGrad, 1)
