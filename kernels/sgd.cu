// Gradient descent. Mirrors SgdFormula.java.
#include "rule.cuh"

struct Sgd {
  struct Settings {};

  float rate;

  __device__ Sgd(const Settings&, StepInfo t) : rate(t.rate) {}

  __device__ float update(Element& e) const { return rate * e.gradient; }
};

UPDATE_KERNELS(Sgd, 0)
ROW_KERNELS(Sgd, 0)
