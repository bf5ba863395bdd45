// NAdam. Mirrors NAdamFormula.java.
#include "rule.cuh"

struct NAdam {
  static constexpr StateKind kStates[] = {kSigned, kUnsigned};
  struct Settings {
    double beta1, beta2, epsilon, fade;

    __device__ double momentum(int64_t step) const { return beta1 * (1 - 0.5 * power(fade, step)); }

    // The product of the momenta so far. It becomes negligible beside 1 after about 50 steps.
    __device__ double product(int64_t step) const {
      double product = 1;
      for (int64_t i = 1; i <= step && product > 0x1p-54; i++) product *= momentum(i);
      return product;
    }
  };

  Beta beta1, beta2;
  float ofGradient, ofMoment, epsilon;

  __device__ NAdam(const Settings& s, StepInfo t) : beta1(s.beta1), beta2(s.beta2) {
    const double rootBias = sqrt(correction(s.beta2, t.step));
    const double product = s.product(t.step), next = s.momentum(t.step + 1);
    ofGradient = t.rate * rootBias * (1 - s.momentum(t.step)) / (1 - product);
    ofMoment = t.rate * rootBias * next / (1 - product * next);
    epsilon = s.epsilon * rootBias;
  }

  __device__ float update(Element& e) const {
    float &firstMoment = e.state[0], &secondMoment = e.state[1];
    firstMoment = beta1.mix(firstMoment, e.gradient);
    secondMoment = beta2.mixSquare(secondMoment, e.gradient);
    const float ahead = ofGradient * e.gradient + ofMoment * firstMoment;
    return quotient(ahead, squareRoot(secondMoment) + epsilon);
  }
};

UPDATE_KERNELS(NAdam, 2)
