// What a rule sees, and pieces that several rules share. Mirrors Element.java and Terms.java.
//
// A rule is a struct of fp32 coefficients with
//   kStates         the StateKind of each state, in the order of Rules.java;
//   Settings        its settings as doubles, in the order of Rules.java;
//   a constructor   which works the coefficients out in double, once for each tensor and step;
//   update(e)       which sets the new state, and returns what to subtract from the weight.
// A whole-tensor rule also has
//   direction(e)    which its dry run calls;
//   tensorFactor    which makes one number of the dry run's sums;
//   Work<N>         if it has a work array. NoWork in frame.cuh shows the members.
#pragma once

#include "compact.cuh"

enum Storage { kFull, kBf16, kCompact };

// What a reduced storage must know about a state. Mirrors StateSpec.java.
struct StateKind {
  bool isSigned;
  Storage narrowest = kCompact;
  bool mayBeAbsent = false;  // Its kernels also serve settings that leave it unused.
  bool startsAtWeight = false;

  __host__ __device__ constexpr StateKind atLeast(Storage storage) const {
    return {isSigned, storage, mayBeAbsent};
  }
  __host__ __device__ constexpr StateKind optional() const { return {isSigned, narrowest, true}; }
  __host__ __device__ constexpr StateKind startingAtWeight() const {
    return {isSigned, kFull, mayBeAbsent, true};
  }
};
constexpr StateKind kSigned{true}, kUnsigned{false};

// fp32 values, whatever their storage, after every earlier stage.
struct Element {
  float weight, gradient, state[kMaxStates];
  float tensorFactor, work;  // Of a whole-tensor rule.
};

struct StepInfo {
  double rate;
  int64_t step;
  bool isSparse;
  double previousRate, weightedSteps;  // Set only for a rule that has a RateHistory.
};

// What a rule that averages its iterates needs to know of past rates. Mirrors RateHistory.java.
struct RateHistory {
  double latestRate, largestRate, weightedSteps;

  __device__ void advance(StepInfo& t) {
    if (t.step == 1 || weightedSteps == 0) *this = {t.rate, t.rate, t.step - 1.0};
    const double ratio = t.rate > largestRate ? largestRate / t.rate : 1;
    t.previousRate = latestRate;
    t.weightedSteps = weightedSteps * ratio * ratio + 1;
    *this = {t.rate, t.rate > largestRate ? t.rate : largestRate, t.weightedSteps};
  }
};

// By squaring, which gives the same bits on every back end.
__device__ inline double power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

__device__ inline double correction(double beta, int64_t step) { return 1 - power(beta, step); }

// A NaN gives 0.
__device__ inline float sign(float x) { return x > 0 ? 1.0f : x < 0 ? -1.0f : 0.0f; }

// The larger of two magnitudes. Unlike fmaxf, it propagates a NaN to the guard.
__device__ inline float peak(float kept, float fresh) {
  return __int_as_float(max(__float_as_int(fabsf(kept)), __float_as_int(fabsf(fresh))));
}

// weight * x², which overflows only if the result does. |x| counts as at least 2^-56, which keeps
// subnormals out of the second moments and can only shorten a step. A NaN is lost here, and reaches
// the guard through the gradient, a mean or the weight.
__device__ inline float weightedSquare(float weight, float x) {
  const float size = fmaxf(fabsf(x), 0x1p-56f);
  return weight * size * size;
}

// sqrtf(x), bit for bit. With zero gradients, second moments fall below 2^-101, where sqrtf calls a
// slow routine, so small values are first scaled up.
__device__ inline float squareRoot(float x) {
  const bool isSmall = x < 1;
  const float root = sqrtf(isSmall ? x * 0x1p24f : x);
  return isSmall ? root * 0x1p-12f : root;
}

// x / y for a finite y that is not negative, bit for bit. Division calls a slow routine if x is
// zero, so that case becomes y / y * x.
__device__ inline float quotient(float x, float y) {
  const float ratio = (x == 0 ? y : x) / y;
  return x == 0 ? ratio * x : ratio;
}

// A running average. 1 - β is taken in double, since in fp32 1 - 0.999 is already off by 1e-5.
struct Beta {
  float keep, take;

  __device__ explicit Beta(double beta) : keep(beta), take(1 - beta) {}
  __device__ float mix(float mean, float x) const { return keep * mean + take * x; }
  __device__ float mixSquare(float mean, float x) const {
    return keep * mean + weightedSquare(take, x);
  }
};

// √(c + inside) + outside, where one of the two is zero.
struct Root {
  float inside, outside;

  __device__ Root(bool isInside, double ifInside, double ifOutside)
      : inside(isInside ? ifInside : 0), outside(isInside ? 0 : ifOutside) {}
  __device__ float operator()(float cache) const { return squareRoot(cache + inside) + outside; }
};
