// Averaged SGD. Mirrors AsgdFormula.java.
#include "rule.cuh"

struct Asgd {
  static constexpr StateKind kStates[] = {kSigned.startingAtWeight()};
  struct Settings {
    double decay, power, averagingStart;
  };

  float stepSize, decay, keep, share;

  // Takes one root for each bit of an exponent from 0 to 1, which every back end rounds alike.
  __device__ static double fractionalPower(double base, double exponent) {
    double result = 1;
    for (; exponent > 0 && base > 1; exponent *= 2, base = sqrt(base)) {
      if (exponent >= 1) {
        result *= base;
        exponent -= 1;
      }
    }
    return result;
  }

  // Dropping the old average while the share is 1 makes the new one an exact copy.
  __device__ Asgd(const Settings& s, StepInfo t) : decay(s.decay) {
    const double rate = t.previousRate, averaged = fmax(1.0, t.step - 1 - s.averagingStart);
    stepSize = rate / fractionalPower(1 + s.decay * rate * (t.step - 1), s.power);
    share = 1 / averaged;
    keep = 1 / averaged < 1;
  }

  __device__ float update(Element& e) const {
    float& iterateAverage = e.state[0];
    const float change = stepSize * (e.gradient + decay * e.weight);
    const float old = keep * iterateAverage;
    iterateAverage = old + share * (e.weight - change - old);
    return change;
  }
};

UPDATE_KERNELS(Asgd, 1)
