// RMSProp. Mirrors RmsPropFormula.java.
#include "rule.cuh"

struct RmsProp {
  static constexpr StateKind kStates[] = {kUnsigned};
  struct Settings {
    double rho, epsilon, epsilonInside, centered, momentum;
  };

  Beta rho;
  Root root;
  float spread, momentum, rate;
  bool centered, hasVelocity;

  __device__ RmsProp(const Settings& s, StepInfo t)
      : rho(s.rho),
        root(s.epsilonInside, s.epsilon, s.epsilon),
        spread(s.rho * (1 - s.rho)),
        momentum(s.momentum),
        rate(t.rate),
        centered(s.centered),
        hasVelocity(s.momentum > 0) {}

  __device__ float update(Element& e) const {
    auto& [cache, mean, velocity] = e.state;
    if (centered) {
      // Equals mean square - mean², but cannot cancel to noise or fall below zero when rounded.
      cache = rho.keep * cache + weightedSquare(spread, e.gradient - mean);
      mean = rho.mix(mean, e.gradient);
    } else {
      cache = rho.mixSquare(cache, e.gradient);
    }
    float direction = quotient(e.gradient, root(cache));
    if (hasVelocity) direction = velocity = momentum * velocity + direction;
    return rate * direction;
  }
};

// With centering, momentum or both.
struct ExtendedRmsProp : RmsProp {
  static constexpr StateKind kStates[] = {kUnsigned.atLeast(kBf16),
                                          kSigned.optional().atLeast(kFull), kSigned.optional()};
};

UPDATE_KERNELS(RmsProp, 1)
UPDATE_KERNELS(ExtendedRmsProp, 3)
