package dev.descent.internal.cuda.step;

import dev.descent.Storage;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaKernel;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.StateSpec;
import dev.descent.internal.plan.WeightFormat;
import java.util.List;

/** What picks a rule's kernel, as rule.cuh names them. Tensors that agree share a launch. */
record KernelChoice(String family, int states, WeightFormat weights, Storage storage) {
  static KernelChoice of(Layout layout) {
    RuleSpec rule = layout.rule();
    List<StateSpec> states = rule.elementStates();
    boolean optionsAddState = states.stream().anyMatch(state -> state.optional() && state.used());
    long count = states.stream().filter(state -> optionsAddState || state.used()).count();
    WeightFormat weights = layout.weightFormat();
    boolean storageMatters =
        count > 0 || weights != WeightFormat.of(layout.weightType(), Storage.FULL);
    return new KernelChoice(
        rule.family(), (int) count, weights, storageMatters ? layout.storage() : Storage.FULL);
  }

  CudaKernel kernel(CudaBackend cuda, String pass) {
    return cuda.kernel(family, pass + "_" + states + "_" + weights + "_" + storage);
  }
}
