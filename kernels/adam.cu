// Adam and AdamW. Mirrors AdamFormula.java.
#include "rule.cuh"

struct Adam {
  static constexpr Kind kStates[] = {kSigned, kDivisor, kDivisor};
  struct Settings {
    double beta1, beta2, epsilon, epsilonInside, biasCorrection, amsGrad;

    __device__ double bias(double beta, Clock t) const {
      return biasCorrection ? correction(beta, t.step) : 1;
    }
  };

  Beta beta1, beta2;
  Root root;
  float stepSize;
  bool amsGrad;

  // The bias corrections move out of the loop, into the step size and ε. PyTorch's SparseAdam adds
  // ε before the correction, and its Adam after it.
  __device__ Adam(const Settings& s, Clock t)
      : beta1(s.beta1),
        beta2(s.beta2),
        root(s.epsilonInside, s.epsilon * s.bias(s.beta2, t),
             t.isSparse ? s.epsilon : s.epsilon * sqrt(s.bias(s.beta2, t))),
        stepSize(t.rate * sqrt(s.bias(s.beta2, t)) / s.bias(s.beta1, t)),
        amsGrad(s.amsGrad) {}

  __device__ float update(Element& e) const {
    auto& [firstMoment, secondMoment, maxSecondMoment] = e.state;
    firstMoment = beta1.mix(firstMoment, e.gradient);
    secondMoment = beta2.mixSquare(secondMoment, e.gradient);
    if (amsGrad) maxSecondMoment = peak(maxSecondMoment, secondMoment);
    return stepSize * firstMoment / root(amsGrad ? maxSecondMoment : secondMoment);
  }
};

UPDATE_KERNELS(Adam, 2)
UPDATE_KERNELS(Adam, 3)
ROW_KERNELS(Adam, 2)
