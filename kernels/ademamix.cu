// AdEMAMix. Mirrors AdEMAMixFormula.java.
#include "rule.cuh"

struct AdEMAMix {
  static constexpr StateKind kStates[] = {kSigned, kUnsigned, kSigned.atLeast(kFull)};
  struct Settings {
    double beta1, beta2, beta3, alpha, epsilon;
  };

  Beta beta1, beta2, beta3;
  float ofFirst, ofSlow, epsilon;

  __device__ AdEMAMix(const Settings& s, StepInfo t)
      : beta1(s.beta1), beta2(s.beta2), beta3(s.beta3) {
    const double rootBias = sqrt(correction(s.beta2, t.step));
    ofFirst = t.rate * rootBias / correction(s.beta1, t.step);
    ofSlow = t.rate * rootBias * s.alpha;
    epsilon = s.epsilon * rootBias;
  }

  __device__ float update(Element& e) const {
    auto& [firstMoment, secondMoment, slowMoment] = e.state;
    firstMoment = beta1.mix(firstMoment, e.gradient);
    secondMoment = beta2.mixSquare(secondMoment, e.gradient);
    slowMoment = beta3.mix(slowMoment, e.gradient);
    const float mixed = ofFirst * firstMoment + ofSlow * slowMoment;
    return quotient(mixed, squareRoot(secondMoment) + epsilon);
  }
};

UPDATE_KERNELS(AdEMAMix, 3)
