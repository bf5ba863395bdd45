package dev.descent.internal.cpu;

import dev.descent.internal.cpu.Partition.Chunk;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.rules.Formula;
import dev.descent.internal.rules.Rules;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * The step of the rules that need whole tensors. It makes all passes over one batch of tensors
 * before the next, so that later passes read from the cache, and batches share working memory.
 */
final class WholeTensors implements AutoCloseable {
  /** Small tensors form batches of up to this many elements. A larger one is a batch by itself. */
  private static final long BATCH = 1 << 20;

  private record Batch(DensePasses passes, WorkArray work) {}

  private final Arena arena;
  private final Batch[] batches;
  private final long scratchBytes;

  /** With {@code measures}, its updates keep their sums for {@link #reportSquares}. */
  WholeTensors(TaskRunner runner, List<CpuSlot> slots, boolean measures) {
    Function<CpuSlot, ScratchDemand> demand = slot -> ScratchDemand.of(slot.slot());
    scratchBytes = scratchBytes(slots.stream().map(demand).toList(), runner.threads());
    arena = Arena.ofShared();
    MemorySegment memory = HostMemory.allocate(scratchBytes, arena);
    batches =
        batchesOf(slots, demand).stream()
            .map(
                batch -> {
                  WorkArray work =
                      switch (workOf(demand.apply(batch.getFirst()))) {
                        case NONE -> WorkArray.NONE;
                        case FROM_DIRECTION -> new Orthogonalization(runner, batch, memory);
                        case FROM_GRADIENT_SQUARES -> new FactoredMoments(runner, batch, memory);
                      };
                  return new Batch(new DensePasses(runner, batch, measures, work), work);
                })
            .toArray(Batch[]::new);
  }

  static long scratchBytes(List<ScratchDemand> parameters, int threads) {
    return batchesOf(parameters, Function.identity()).stream()
        .mapToLong(
            batch ->
                switch (workOf(batch.getFirst())) {
                  case NONE -> 0;
                  case FROM_DIRECTION -> Orthogonalization.scratchBytes(batch, threads);
                  case FROM_GRADIENT_SQUARES -> FactoredMoments.scratchBytes(batch, threads);
                })
        .max()
        .orElse(0);
  }

  long scratchBytes() {
    return scratchBytes;
  }

  /** As {@link DensePasses#selectTasks}. */
  void selectTasks() {
    for (Batch batch : batches) {
      batch.passes.selectTasks();
    }
  }

  /** As {@link DensePasses#squaredNorm}. */
  double squaredNorm() {
    double sum = 0;
    for (Batch batch : batches) {
      sum += batch.passes.squaredNorm();
    }
    return sum;
  }

  void update() {
    for (Batch batch : batches) {
      if (batch.passes.hasTasks()) {
        batch.work.beforeDryRun();
        setTensorFactors(batch.passes.dryRun());
        batch.work.afterDryRun();
        batch.passes.update();
      }
    }
  }

  void reportSquares(CpuCounters counters) {
    for (Batch batch : batches) {
      batch.passes.reportSquares(counters);
    }
  }

  @Override
  public void close() {
    arena.close();
  }

  private static void setTensorFactors(Chunk[] chunks) {
    for (int i = 0; i < chunks.length; ) {
      CpuSlot slot = chunks[i].slot;
      double squares = 0;
      double weightSquares = 0;
      for (; i < chunks.length && chunks[i].slot.equals(slot); i++) {
        squares += chunks[i].directionSquares;
        weightSquares += chunks[i].weightSquares;
      }
      if (slot.passes != null && slot.formula() instanceof Formula.WholeTensor rule) {
        slot.operands.factor =
            (float) rule.tensorFactor(squares, weightSquares, slot.slot().size());
      }
    }
  }

  /** Returns the non-empty tensors of whole-tensor rules, in batches of one formula. */
  private static <T> List<List<T>> batchesOf(List<T> tensors, Function<T, ScratchDemand> demandOf) {
    List<List<T>> batches = new ArrayList<>();
    Map<String, List<T>> open = new HashMap<>();
    Map<String, Long> filled = new HashMap<>();
    for (T tensor : tensors) {
      ScratchDemand demand = demandOf.apply(tensor);
      if (demand.rule().needsWholeTensor() && demand.size() > 0) {
        String family = demand.rule().family();
        List<T> batch = open.get(family);
        if (filled.merge(family, demand.size(), Long::sum) > BATCH || batch == null) {
          batch = new ArrayList<>();
          batches.add(batch);
          open.put(family, batch);
          filled.put(family, demand.size());
        }
        batch.add(tensor);
      }
    }
    return batches;
  }

  private static Formula.WorkSource workOf(ScratchDemand demand) {
    return Rules.formula(demand.rule().rule()).work();
  }
}
