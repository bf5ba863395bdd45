package dev.descent.internal.cpu;

import static java.util.Objects.requireNonNull;

import dev.descent.Stages;
import dev.descent.internal.cpu.frame.LoopSignature;
import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.cpu.trace.MemoryKind;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.Faults;
import dev.descent.internal.plan.GradientSpans;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.StepPart;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntPredicate;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** A step on the CPU: the order of its passes. */
final class CpuEngine implements Engine {
  private final RuleSpec[] rules;
  private final CpuCounters counters;
  private final TaskRunner runner;
  private final CpuSlot[] slots;
  private final @Nullable GradientSpans[] gradients;

  private final DensePasses elementWise;
  private final WholeTensors wholeTensors;
  private final SparseTable[] tables;
  private final Map<Integer, SparseTable> tablesBySlot = new HashMap<>();
  private PreparedRuleCache preparedRules;

  private Stages stages;
  private @Nullable Faults faults;

  /** Whether a slot has gained or lost its gradient since the tasks were selected. */
  private boolean tasksAreStale;

  CpuEngine(Plan plan, ThreadPool pool) {
    stages = plan.stages();
    preparedRules = new PreparedRuleCache(stages);
    rules = plan.groups().toArray(RuleSpec[]::new);
    counters = new CpuCounters(plan);
    runner = new TaskRunner(pool);
    slots = new CpuSlot[plan.slots().size()];
    Arrays.setAll(slots, i -> new CpuSlot(i, plan.slots().get(i)));
    gradients = new GradientSpans[slots.length];
    Predicate<Slot> whole = slot -> slot.layout().rule().needsWholeTensor();
    boolean measures = stages.measuresParameters();
    elementWise =
        new DensePasses(
            runner, select(slot -> !slot.sparse() && !whole.test(slot)), measures, WorkArray.NONE);
    wholeTensors = new WholeTensors(runner, select(whole), measures);
    tables =
        select(Slot::sparse).stream()
            .map(s -> new SparseTable(runner, s))
            .toArray(SparseTable[]::new);
    for (SparseTable table : tables) {
      tablesBySlot.put(table.slot.index(), table);
    }
  }

  @Override
  public void bind(int index, @Nullable GradientSpans gradient) {
    CpuSlot slot = slots[index];
    if (gradient == null) {
      slot.unbind();
    } else {
      boolean sparse = gradient.rows() != null;
      Span values =
          sparse ? requireNonNull(tablesBySlot.get(index)).bind(gradient) : gradient.values();
      slot.bind(values, preparedRuleFor(slot, values));
    }
    tasksAreStale |= (gradient == null) != (gradients[index] == null);
    gradients[index] = gradient;
  }

  @Override
  public void setLearningRate(int group, double rate) {
    counters.setRate(group, rate);
  }

  @Override
  public void setGradientScale(double scale) {
    counters.setGradientScale(scale);
    if (scale != 1 && !stages.scalesGradients()) { // The loops were traced without the multiply.
      stages = stages.with(builder -> builder.gradientScale(scale));
      preparedRules = new PreparedRuleCache(stages);
      renewPreparedRules(_ -> true);
    }
  }

  @Override
  public void setRule(int group, RuleSpec rule) {
    rules[group] = rule;
    preparedRules.forgetSettings();
    renewPreparedRules(other -> other == group);
  }

  @Override
  public boolean wasCaptured() {
    return false;
  }

  @Override
  public void publishLearningRates(long stream) {
    // The next step reads the rates where they were set.
  }

  @Override
  public void step(StepPart part, long stream) {
    if (part.begins()) {
      faults = null;
    }
    if (tasksAreStale) {
      elementWise.selectTasks();
      wholeTensors.selectTasks();
      tasksAreStale = false;
    }
    boolean refused = false;
    for (SparseTable table : tables) {
      if (!table.begin()) {
        faults = new Faults(List.of(), List.of(table.slot.index()), false, null);
        refused = true;
      }
    }
    if (refused && stages.normReducer() == null) {
      return;
    }
    // Other ranks wait for this one's norm. NaN makes them all skip, and so stay together.
    counters.begin();
    boolean applied = !stages.measuresNorm() || acceptNorm(refused ? Double.NaN : squaredNorm());
    boolean streak = part.ends() && counters.finish(applied);
    if (!applied && !refused) {
      faults = new Faults(List.of(), List.of(), streak, counters.unexplainedSkip());
    }
    if (stages.measuresParameters() && part.begins()) {
      counters.clearSquares();
    }
    if (applied) {
      update();
    }
    if (stages.zeroesGradients()) {
      zeroRemainingGradients(applied);
    }
  }

  @Override
  public @Nullable Faults takeFaults() {
    Faults taken = faults;
    faults = null;
    return taken;
  }

  @Override
  public long scratchBytes() {
    return wholeTensors.scratchBytes()
        + Arrays.stream(tables).mapToLong(SparseTable::scratchBytes).sum();
  }

  @Override
  public void close() {
    wholeTensors.close();
    Arrays.stream(tables).forEach(SparseTable::close);
  }

  private void renewPreparedRules(IntPredicate groups) {
    PreparedRule old = null;
    PreparedRule renewed = null;
    int group = -1;
    for (CpuSlot slot : slots) {
      PreparedRule last = slot.lastPreparedRule();
      if (last != null && groups.test(slot.slot().group())) {
        if (renewed == null || !last.equals(old) || slot.slot().group() != group) {
          old = last; // Neighbours usually share it; a look-up would hash the rule.
          group = slot.slot().group();
          renewed = preparedRules.get(last.signature, rules[group]);
        }
        slot.setPreparedRule(renewed);
      }
    }
  }

  private boolean acceptNorm(double squaredNorm) {
    for (CpuSlot slot : slots) {
      counters.setSkipCause(slot.index(), slot.causesSkip);
      slot.causesSkip = false;
    }
    return counters.acceptNorm(squaredNorm);
  }

  private double squaredNorm() {
    for (CpuSlot slot : slots) {
      if (slot.passes != null) {
        slot.prepare(1, counters); // The norm uses no step-dependent coefficient.
      }
    }
    double sum = elementWise.squaredNorm() + wholeTensors.squaredNorm();
    for (SparseTable table : tables) {
      sum += table.squaredNorm();
    }
    return sum;
  }

  private void update() {
    for (CpuSlot slot : slots) {
      if (slot.passes != null) {
        slot.advance(counters);
      }
    }
    wholeTensors.update();
    elementWise.update();
    if (stages.measuresParameters()) {
      wholeTensors.reportSquares(counters);
      elementWise.reportSquares(counters);
    }
    for (SparseTable table : tables) {
      table.update();
    }
    collectNonFinite();
  }

  private void collectNonFinite() {
    List<Integer> nonFinite = null;
    for (CpuSlot slot : slots) {
      if (slot.nonFinite) {
        slot.nonFinite = false;
        nonFinite = nonFinite == null ? new ArrayList<>() : nonFinite;
        nonFinite.add(slot.index());
      }
    }
    if (nonFinite != null) {
      if (faults != null) { // From the step's earlier parts.
        nonFinite.addAll(faults.nonFinite());
        nonFinite.sort(null);
      }
      faults = new Faults(nonFinite, List.of(), false, null);
    }
  }

  /** Zeroes the gradients that the update did not: the sparse ones, or all after a skipped step. */
  private void zeroRemainingGradients(boolean applied) {
    for (GradientSpans gradient : gradients) {
      if (gradient != null && (!applied || gradient.rows() != null)) {
        gradient.values().memory().fill((byte) 0);
      }
    }
  }

  private PreparedRule preparedRuleFor(CpuSlot bound, Span gradient) {
    MemoryKind kind = MemoryKind.of(gradient);
    PreparedRule last = bound.lastPreparedRule();
    if (last != null
        && last.signature.gradientType() == gradient.type()
        && last.signature.gradientKind() == kind) {
      return last;
    }
    Slot slot = bound.slot();
    MemoryKind weightKind = MemoryKind.of(slot.weight());
    return preparedRules.get(
        new LoopSignature(slot.layout(), slot.sparse(), weightKind, gradient.type(), kind),
        rules[slot.group()]);
  }

  private List<CpuSlot> select(Predicate<Slot> test) {
    return Arrays.stream(slots).filter(slot -> test.test(slot.slot())).toList();
  }
}
