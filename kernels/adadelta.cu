// Adadelta. Mirrors AdadeltaFormula.java.
#include "rule.cuh"

struct Adadelta {
  static constexpr StateKind kStates[] = {kUnsigned, kUnsigned};
  struct Settings {
    double rho, epsilon;
  };

  Beta rho;
  float epsilon, rate;

  __device__ Adadelta(const Settings& s, StepInfo t)
      : rho(s.rho), epsilon(s.epsilon), rate(t.rate) {}

  __device__ float update(Element& e) const {
    float &cache = e.state[0], &delta = e.state[1];
    cache = rho.mixSquare(cache, e.gradient);
    const float d = e.gradient / sqrtf(cache + epsilon) * sqrtf(delta + epsilon);
    delta = rho.mixSquare(delta, d);
    return rate * d;
  }
};

UPDATE_KERNELS(Adadelta, 2)
