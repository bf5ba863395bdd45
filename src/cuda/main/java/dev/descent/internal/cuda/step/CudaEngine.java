package dev.descent.internal.cuda.step;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.DType;
import dev.descent.Stages;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.Faults;
import dev.descent.internal.plan.GradientSpans;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.plan.StepPart;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** A step on CUDA: a fixed list of launches, which never waits and decides nothing on the host. */
public final class CudaEngine implements Engine {
  private final CudaBackend cuda;
  private final Arena arena;
  private final List<WorkArray> workArrays;
  private final Tables tables;
  private final Patches patches;
  private final Patches.WordColumn gradients;
  private final Patches.WordColumn groups;
  private final Patches.WordColumn gradientScale;
  private final Patches.WordColumn[] allColumns;
  private final Patches.WordColumn[] settingColumns;
  private final Map<Integer, SparseTable> sparse = new LinkedHashMap<>();
  private final StreamOp[] ops;
  private final BitSet slotsWithGradients = new BitSet();

  /** Whether a graph holds a step, and so can rewrite the gradients' addresses at any time. */
  private boolean captured;

  private CudaEngine(CudaBackend cuda, Plan plan, Arena arena) {
    this.cuda = cuda;
    this.arena = arena;
    workArrays = WorkArray.of(plan.slots().stream().map(ScratchDemand::of).toList());
    Map<Integer, Long> work = new HashMap<>();
    workArrays.forEach(array -> work.putAll(array.allocate(cuda, arena)));
    tables = new Tables(cuda, plan, arena, work);
    patches = new Patches(cuda);
    gradients = tables.gradientWords();
    groups = tables.groupWords();
    gradientScale = tables.gradientScaleWord();
    allColumns = new Patches.WordColumn[] {gradients, groups, gradientScale};
    settingColumns = new Patches.WordColumn[] {groups, gradientScale};
    ops = listOps(plan).toArray(StreamOp[]::new);
  }

  public static Engine of(CudaBackend cuda, Plan plan) {
    Arena arena = Arena.ofShared();
    try {
      return new CudaEngine(cuda, plan, arena);
    } catch (RuntimeException | Error e) {
      arena.close();
      throw e;
    }
  }

  /** Returns the {@link #scratchBytes()} of an engine for such parameters. */
  public static long scratchBytes(List<ScratchDemand> parameters) {
    return WorkArray.of(parameters).stream().mapToLong(WorkArray::scratchBytes).sum()
        + parameters.stream()
            .filter(p -> p.sparseRows() >= 0)
            .mapToLong(p -> SparseTable.scratchBytes(p.sparseRows(), p.shape().get(1)))
            .sum();
  }

  @Override
  public void bind(int slot, @Nullable GradientSpans gradient) {
    SparseTable table = sparse.get(slot);
    long word;
    if (table != null) {
      long merged = table.bind(gradient, captured);
      word = merged == 0 ? 0 : merged | 1;
    } else if (gradient == null) {
      word = 0;
    } else {
      // An empty tensor may lie at address 0, and must still count its steps.
      boolean wide = gradient.values().type() == DType.F32 || gradient.values().size() == 0;
      word = gradient.values().address() | (wide ? 1 : 0);
    }
    gradients.set(slot, word);
    slotsWithGradients.set(slot, gradient != null);
  }

  @Override
  public void setLearningRate(int group, double rate) {
    groups.set(Tables.rateWord(group), Double.doubleToRawLongBits(rate));
  }

  @Override
  public void setRule(int group, RuleSpec rule) {
    long[] words = Tables.describe(List.of(rule)).bytes().toArray(JAVA_LONG);
    for (int i = 0; i < words.length; i++) {
      int word = group * words.length + i;
      if (word != Tables.rateWord(group)) {
        groups.set(word, words[i]);
      }
    }
  }

  @Override
  public void setGradientScale(double scale) {
    gradientScale.set(0, Double.doubleToRawLongBits(scale));
  }

  @Override
  public boolean wasCaptured() {
    return captured;
  }

  @Override
  public void publishLearningRates(long stream) {
    refuseToCaptureRates(cuda.isCapturing(stream));
    patches.send(settingColumns, stream);
  }

  @Override
  public void step(StepPart part, long stream) {
    boolean capturing = cuda.isCapturing(stream);
    refuseToCaptureRates(capturing);
    captured |= capturing;
    if (captured) {
      gradients.changeAll();
    }
    patches.send(allColumns, stream);
    for (StreamOp op : ops) {
      if (part == StepPart.WHOLE) {
        op.queue(stream);
      } else {
        op.queuePart(part, slotsWithGradients, stream);
      }
    }
  }

  @Override
  public @Nullable Faults takeFaults() {
    return tables.faults.take();
  }

  @Override
  public long scratchBytes() {
    return workArrays.stream().mapToLong(WorkArray::scratchBytes).sum()
        + sparse.values().stream().mapToLong(SparseTable::scratchBytes).sum();
  }

  @Override
  public void close() {
    try (arena) {
      sparse.values().forEach(SparseTable::close);
    }
  }

  private void refuseToCaptureRates(boolean capturing) {
    if (capturing && (groups.hasChanges() || gradientScale.hasChanges())) {
      throw new IllegalStateException(
          "A graph would set this rate, setting or gradient scale again on each replay; call"
              + " publishLearningRates before the capture");
    }
  }

  private List<StreamOp> listOps(Plan plan) {
    DensePasses dense = new DensePasses(tables);
    int[] sparseSlots =
        IntStream.range(0, plan.slots().size()).filter(i -> plan.slots().get(i).sparse()).toArray();
    long sumCount = dense.normBlocks() + (long) sparseSlots.length * SparseTable.MERGE_BLOCKS;
    long sums = tables.allocate(sumCount * Double.BYTES);
    for (int slot : sparseSlots) {
      long first = dense.normBlocks() + (long) sparse.size() * SparseTable.MERGE_BLOCKS;
      sparse.put(slot, new SparseTable(tables, slot, sums + first * Double.BYTES));
    }
    List<StreamOp> list = new ArrayList<>();
    sparse.values().forEach(table -> list.add(table::sort));
    sparse.values().forEach(table -> list.add(table::merge));
    if (plan.stages().measuresNorm()) {
      list.addAll(dense.norm(sums));
    }
    Struct preparation = preparation(plan, sums, sumCount);
    LongConsumer reduceNorm = plan.reduceNorm();
    if (reduceNorm != null) {
      list.add(StreamOp.of(cuda.kernel("prepare", "total_norm"), preparation, 1));
      list.add(reduceNorm::accept);
    }
    int blocks = Math.max(1, Math.ceilDiv(plan.slots().size(), Tables.THREADS));
    list.add(
        StreamOp.flagged(
            cuda.kernel("prepare", "prepare"),
            preparation,
            blocks,
            "isUnfinished",
            part -> !part.ends()));
    list.addAll(CustomKernels.preparations(tables));
    workArrays.forEach(array -> list.addAll(array.beforeDryRun(tables)));
    list.addAll(dense.dryRuns());
    workArrays.forEach(array -> list.addAll(array.afterDryRun(tables)));
    list.addAll(dense.updates());
    sparse.values().forEach(table -> list.add(table::update));
    return list;
  }

  private Struct preparation(Plan plan, long sums, long sumCount) {
    Stages stages = plan.stages();
    return tables
        .arguments(Structs.PREPARE_ARGS)
        .set("slotCount", plan.slots().size())
        .set("stepCounts", plan.stepCounts())
        .set("skipCauses", plan.skipCauses())
        .set("schedule", plan.schedule())
        .set("lastScheduleStep", plan.schedule().size() - 1)
        .set("sums", sums)
        .set("sumCount", sumCount)
        .set("measuresNorm", stages.measuresNorm())
        .set("normIsReduced", plan.reduceNorm() != null)
        .set("clipNorm", stages.clipNorm())
        .set("averageDecay", stages.averageDecay())
        .set("growth", stages.lossScaling().growth())
        .set("backoff", stages.lossScaling().backoff())
        .set("growthInterval", stages.lossScaling().interval())
        .set("debiasesAverage", stages.debiasesAverage())
        .set("finishedBlocks", tables.allocate(Integer.BYTES));
  }
}
