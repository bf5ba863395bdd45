// A user's rule. The build keeps this file as PTX. At run time FormulaPtx.java cuts out one kernel,
// puts the formula's instructions in place of each comment below, and has the driver compile that.
#include "rule.cuh"

#define SIXTEEN(constraint, array)                                                              \
  constraint(array[0]), constraint(array[1]), constraint(array[2]), constraint(array[3]),       \
      constraint(array[4]), constraint(array[5]), constraint(array[6]), constraint(array[7]),   \
      constraint(array[8]), constraint(array[9]), constraint(array[10]), constraint(array[11]), \
      constraint(array[12]), constraint(array[13]), constraint(array[14]), constraint(array[15])
static_assert(kMaxStates == 3 && kMaxSettings == 16 && kMaxCoefficients == 16);

struct Custom {
  struct Settings {
    double values[kMaxSettings];
  };
  struct Inputs {
    double rate, step;
  };

  // prepare.cu knows no formula. It leaves the inputs, and prepare_custom replaces them.
  union {
    Inputs inputs;
    float coefficients[kMaxCoefficients];
  };

  __device__ Custom(const Settings&, StepInfo t) : inputs{t.rate, double(t.step)} {}

  __device__ float update(Element& e) const {
    float change;
    asm("// ELEMENT_PART %0 %1 %2 %3 | %4 %5 | "
        "%6 %7 %8 %9 %10 %11 %12 %13 %14 %15 %16 %17 %18 %19 %20 %21"
        : "=f"(change), "+f"(e.state[0]), "+f"(e.state[1]), "+f"(e.state[2])
        : "f"(e.weight), "f"(e.gradient), SIXTEEN("f", coefficients));
    return change;
  }
};

// The tensors that share a formula. Written by CustomKernels.java.
struct CustomArgs {
  Tables tables;
  const int64_t* slots;
  int64_t count;
};

UPDATE_KERNELS(Custom, 0)

#ifndef RULES_WITHOUT_KERNELS
// The signed states come first. Only compact storage minds which they are.
template <int kSignedCount>
struct WithStates : Custom {
  static constexpr StateKind kStates[] = {
      {kSignedCount > 0}, {kSignedCount > 1}, {kSignedCount > 2}};
};

#define COMPACT_KERNEL(weights, Format, states, signedCount)                               \
  RULE_KERNEL(update_##states##_##weights##_COMPACT_##signedCount, ChunkArgs, updateChunk, \
              WithStates<signedCount>, states, Format, kCompact)
#define COMPACT_KERNELS(...)                                  \
  COMPACT_KERNEL(F32, Fp32, __VA_ARGS__)                      \
  COMPACT_KERNEL(BF16_CORRECTION, CorrectedBf16, __VA_ARGS__) \
  COMPACT_KERNEL(F16_MASTER, MasteredF16, __VA_ARGS__)

UNBLOCKED_KERNELS(update_1, ChunkArgs, updateChunk, WithStates<1>, 1)
UNBLOCKED_KERNELS(update_2, ChunkArgs, updateChunk, WithStates<2>, 2)
UNBLOCKED_KERNELS(update_3, ChunkArgs, updateChunk, WithStates<3>, 3)
COMPACT_KERNELS(1, 0)
COMPACT_KERNELS(1, 1)
COMPACT_KERNELS(2, 0)
COMPACT_KERNELS(2, 1)
COMPACT_KERNELS(2, 2)
COMPACT_KERNELS(3, 0)
COMPACT_KERNELS(3, 1)
COMPACT_KERNELS(3, 2)
COMPACT_KERNELS(3, 3)

// Follows prepare, with one thread for each tensor.
DESCENT_KERNEL(prepare_custom, kThreads, CustomArgs) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= args.count) return;
  Slot& slot = args.tables.slots[args.slots[i]];
  if (slot.step.action != Action::kApply) return;
  const Custom::Inputs inputs = ruleOf<Custom>(slot).inputs;
  const double* settings = args.tables.groups[slot.group].settings;
  float coefficients[kMaxCoefficients] = {};
  asm("// STEP_PART %0 %1 %2 %3 %4 %5 %6 %7 %8 %9 %10 %11 %12 %13 %14 %15 | %16 %17 | "
      "%18 %19 %20 %21 %22 %23 %24 %25 %26 %27 %28 %29 %30 %31 %32 %33"
      : SIXTEEN("+f", coefficients)
      : "d"(inputs.rate), "d"(inputs.step), SIXTEEN("d", settings));
#pragma unroll
  for (int j = 0; j < kMaxCoefficients; j++) slot.step.rule[j] = coefficients[j];
}
#endif
