// Adam and AdamW. Mirrors AdamFormula.java.
#include "rule.cuh"

struct Adam {
  static constexpr StateKind kStates[] = {kSigned, kUnsigned};
  struct Settings {
    double beta1, beta2, epsilon, epsilonInside, biasCorrection;

    __device__ double bias(double beta, StepInfo t) const {
      return biasCorrection ? correction(beta, t.step) : 1;
    }
  };

  Beta beta1, beta2;
  Root root;
  float stepSize;

  // The bias corrections move out of the loop, into the step size and ε. PyTorch's SparseAdam adds
  // ε before the correction, and its Adam after it.
  __device__ Adam(const Settings& s, StepInfo t)
      : beta1(s.beta1),
        beta2(s.beta2),
        root(s.epsilonInside, s.epsilon * s.bias(s.beta2, t),
             t.isSparse ? s.epsilon : s.epsilon * sqrt(s.bias(s.beta2, t))),
        stepSize(t.rate * sqrt(s.bias(s.beta2, t)) / s.bias(s.beta1, t)) {}

  __device__ float update(Element& e) const {
    moveMoments(e);
    return change(e.state[0], e.state[1]);
  }

  __device__ void moveMoments(Element& e) const {
    float &firstMoment = e.state[0], &secondMoment = e.state[1];
    firstMoment = beta1.mix(firstMoment, e.gradient);
    secondMoment = beta2.mixSquare(secondMoment, e.gradient);
  }

  __device__ float change(float firstMoment, float secondMoment) const {
    return quotient(stepSize * firstMoment, root(secondMoment));
  }
};

// It has Adam's coefficients, so prepare.cu need not tell the two apart.
struct AmsGrad : Adam {
  static constexpr StateKind kStates[] = {kSigned, kUnsigned.atLeast(kBf16),
                                          kUnsigned.atLeast(kBf16)};

  __device__ float update(Element& e) const {
    moveMoments(e);
    auto& [firstMoment, secondMoment, maxSecondMoment] = e.state;
    maxSecondMoment = peak(maxSecondMoment, secondMoment);
    return change(firstMoment, maxSecondMoment);
  }
};

UPDATE_KERNELS(Adam, 2)
UPDATE_KERNELS(AmsGrad, 3)
ROW_KERNELS(Adam, 2)
