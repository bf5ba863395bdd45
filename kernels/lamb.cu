// LAMB. Mirrors LambFormula.java.
#include "rule.cuh"

struct Lamb {
  static constexpr StateKind kStates[] = {kSigned, kUnsigned};
  struct Settings {
    double beta1, beta2, epsilon, weightDecay;
  };

  Beta beta1, beta2;
  float weightDecay, rate, unbias, epsilon;

  __device__ Lamb(const Settings& s, StepInfo t)
      : beta1(s.beta1), beta2(s.beta2), weightDecay(s.weightDecay), rate(t.rate) {
    const double rootBias = sqrt(correction(s.beta2, t.step));
    unbias = rootBias / correction(s.beta1, t.step);
    epsilon = s.epsilon * rootBias;
  }

  __device__ float direction(Element& e) const {
    float &firstMoment = e.state[0], &secondMoment = e.state[1];
    firstMoment = beta1.mix(firstMoment, e.gradient);
    secondMoment = beta2.mixSquare(secondMoment, e.gradient);
    return unbias * quotient(firstMoment, squareRoot(secondMoment) + epsilon) +
           weightDecay * e.weight;
  }

  // The trust ratio.
  __device__ double tensorFactor(double directionSquares, double weightSquares, int64_t) const {
    return directionSquares > 0 && weightSquares > 0 ? sqrt(weightSquares / directionSquares) : 1;
  }

  __device__ float update(Element& e) const { return rate * e.tensorFactor * direction(e); }
};

UPDATE_KERNELS(Lamb, 2)
DRY_RUN_KERNELS(Lamb, 2)
