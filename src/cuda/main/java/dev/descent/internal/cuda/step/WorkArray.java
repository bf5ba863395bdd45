package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.rules.Formula;
import dev.descent.internal.rules.Rules;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What a whole-tensor rule does outside the frame's kernels, for all of its tensors. */
interface WorkArray {
  /** Plans those that some parameters need, and allocates nothing. */
  static List<WorkArray> of(List<ScratchDemand> parameters) {
    Map<Formula.WorkSource, Map<Integer, ScratchDemand>> users =
        new EnumMap<>(Formula.WorkSource.class);
    for (int slot = 0; slot < parameters.size(); slot++) {
      ScratchDemand demand = parameters.get(slot);
      if (demand.rule().needsWholeTensor() && demand.size() > 0) {
        Formula.WorkSource work = Rules.formula(demand.rule().rule()).work();
        users.computeIfAbsent(work, _ -> new LinkedHashMap<>()).put(slot, demand);
      }
    }
    List<WorkArray> arrays = new ArrayList<>();
    users.forEach(
        (work, slots) -> {
          switch (work) {
            case NONE -> {}
            case FROM_DIRECTION -> arrays.add(new Orthogonalization(slots));
            case FROM_GRADIENT_SQUARES -> arrays.add(new FactoredMoments(slots));
          }
        });
    return arrays;
  }

  long scratchBytes();

  /** Allocates the {@link #scratchBytes}, and returns each slot's pointer {@code work}. */
  Map<Integer, Long> allocate(CudaBackend cuda, Arena arena);

  default List<StreamOp> beforeDryRun(Tables tables) {
    return List.of();
  }

  default List<StreamOp> afterDryRun(Tables tables) {
    return List.of();
  }
}
