package dev.descent.internal.cuda.step;

import dev.descent.Storage;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaKernel;
import dev.descent.internal.custom.CustomProgram;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.StateSpec;
import dev.descent.internal.plan.WeightFormat;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What picks a rule's kernel, as rule.cuh and custom.cu name them. Tensors that agree share a
 * launch.
 */
record KernelChoice(
    String family,
    int states,
    WeightFormat weights,
    Storage storage,
    @Nullable CustomProgram program) {
  static KernelChoice of(Layout layout) {
    RuleSpec rule = layout.rule();
    List<StateSpec> states = rule.elementStates();
    boolean optionsAddState = states.stream().anyMatch(state -> state.optional() && state.used());
    long count = states.stream().filter(state -> optionsAddState || state.used()).count();
    WeightFormat weights = layout.weightFormat();
    boolean storageMatters =
        count > 0 || weights != WeightFormat.of(layout.weightType(), Storage.FULL);
    return new KernelChoice(
        rule.family(),
        (int) count,
        weights,
        storageMatters ? layout.storage() : Storage.FULL,
        CustomKernels.programOf(rule));
  }

  CudaKernel kernel(CudaBackend cuda, String pass) {
    String name = pass + "_" + states + "_" + weights + "_" + storage;
    if (program == null) {
      return cuda.kernel(family, name);
    }
    if (storage == Storage.COMPACT && states > 0) {
      name += "_" + program.states().stream().filter(StateSpec::isSigned).count();
    }
    return CustomKernels.kernel(cuda, name, program);
  }
}
