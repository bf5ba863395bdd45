// RAdam. Mirrors RAdamFormula.java.
#include "rule.cuh"

struct RAdam {
  static constexpr StateKind kStates[] = {kSigned, kUnsigned};
  struct Settings {
    double beta1, beta2, epsilon;

    // r √(1 - β₂ᵗ), or 0 while the variance cannot yet be trusted.
    __device__ double rectifier(int64_t step) const {
      const double bias = correction(beta2, step);
      const double limit = 2 / (1 - beta2) - 1;
      const double rho = limit - 2.0 * step * power(beta2, step) / bias;
      if (rho <= 5) return 0;
      return sqrt(bias * (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho));
    }
  };

  Beta beta1, beta2;
  float plain, adaptive, epsilon;

  // One of plain and adaptive is zero: the first steps are plain momentum.
  __device__ RAdam(const Settings& s, StepInfo t) : beta1(s.beta1), beta2(s.beta2) {
    const double rectifier = s.rectifier(t.step);
    plain = rectifier > 0 ? 0 : t.rate / correction(s.beta1, t.step);
    adaptive = rectifier * t.rate / correction(s.beta1, t.step);
    epsilon = rectifier > 0 ? s.epsilon : 1;
  }

  __device__ float update(Element& e) const {
    float &firstMoment = e.state[0], &secondMoment = e.state[1];
    firstMoment = beta1.mix(firstMoment, e.gradient);
    secondMoment = beta2.mixSquare(secondMoment, e.gradient);
    return firstMoment * (plain + adaptive / (squareRoot(secondMoment) + epsilon));
  }
};

UPDATE_KERNELS(RAdam, 2)
