package dev.descent.internal.cpu;

import static java.util.Objects.requireNonNull;

import dev.descent.Stages;
import dev.descent.internal.cpu.frame.Variant;
import dev.descent.internal.cpu.threads.Workers;
import dev.descent.internal.cpu.trace.MemoryKind;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.Faults;
import dev.descent.internal.plan.Gradient;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.Slot;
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
  private final Team team;
  private final CpuSlot[] slots;
  private final @Nullable Gradient[] gradients;

  private final DenseSweep elementWise;
  private final WholeTensors wholeTensors;
  private final RowSweep[] tables;
  private final Map<Integer, RowSweep> tablesBySlot = new HashMap<>();
  private Recipes recipes;

  private Stages stages;
  private @Nullable Faults faults;

  CpuEngine(Plan plan, Workers workers) {
    stages = plan.stages();
    recipes = new Recipes(stages);
    rules = plan.groups().toArray(RuleSpec[]::new);
    counters = new CpuCounters(plan);
    team = new Team(workers);
    slots = new CpuSlot[plan.slots().size()];
    Arrays.setAll(slots, i -> new CpuSlot(i, plan.slots().get(i)));
    gradients = new Gradient[slots.length];
    Predicate<Slot> whole = slot -> slot.layout().rule().needsWholeTensor();
    boolean measures = stages.measuresParameters();
    elementWise =
        new DenseSweep(
            team, select(slot -> !slot.sparse() && !whole.test(slot)), measures, WorkArray.NONE);
    wholeTensors = new WholeTensors(team, select(whole), measures);
    tables = select(Slot::sparse).stream().map(s -> new RowSweep(team, s)).toArray(RowSweep[]::new);
    for (RowSweep table : tables) {
      tablesBySlot.put(table.slot.index(), table);
    }
  }

  @Override
  public void bind(int index, @Nullable Gradient gradient) {
    CpuSlot slot = slots[index];
    if (gradient == null) {
      slot.unbind();
    } else {
      boolean sparse = gradient.rows() != null;
      Span values =
          sparse ? requireNonNull(tablesBySlot.get(index)).bind(gradient) : gradient.values();
      slot.bind(values, recipeFor(slot, values));
    }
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
      recipes = new Recipes(stages);
      renewRecipes(_ -> true);
    }
  }

  @Override
  public void setRule(int group, RuleSpec rule) {
    rules[group] = rule;
    recipes.forgetSettings();
    renewRecipes(other -> other == group);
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
  public void step(long stream) {
    faults = null;
    for (RowSweep table : tables) {
      if (!table.begin()) {
        faults = new Faults(List.of(), List.of(table.slot.index()), false, null);
      }
    }
    boolean refused = faults != null;
    if (refused && stages.normReducer() == null) {
      return;
    }
    // Other ranks wait for this one's norm. NaN makes them all skip, and so stay together.
    counters.begin();
    boolean applied = !stages.measuresNorm() || admit(refused ? Double.NaN : squaredNorm());
    boolean streak = counters.finish(applied);
    if (!applied && !refused) {
      faults = new Faults(List.of(), List.of(), streak, counters.unexplainedSkip());
    }
    if (stages.measuresParameters()) {
      counters.clearSquares();
    }
    if (applied) {
      update();
    }
    if (stages.zeroesGradients()) {
      zeroWhatIsLeft(applied);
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
        + Arrays.stream(tables).mapToLong(RowSweep::scratchBytes).sum();
  }

  @Override
  public void close() {
    wholeTensors.close();
    Arrays.stream(tables).forEach(RowSweep::close);
  }

  private void renewRecipes(IntPredicate groups) {
    Recipe old = null;
    Recipe renewed = null;
    int group = -1;
    for (CpuSlot slot : slots) {
      Recipe last = slot.lastRecipe();
      if (last != null && groups.test(slot.slot().group())) {
        if (renewed == null || !last.equals(old) || slot.slot().group() != group) {
          old = last; // Neighbours mostly share one, and a look-up would hash the whole rule.
          group = slot.slot().group();
          renewed = recipes.get(last.variant, rules[group]);
        }
        slot.setRecipe(renewed);
      }
    }
  }

  private boolean admit(double squaredNorm) {
    for (CpuSlot slot : slots) {
      counters.setSkipCause(slot.index(), slot.causesSkip);
      slot.causesSkip = false;
    }
    return counters.admit(squaredNorm);
  }

  private double squaredNorm() {
    for (CpuSlot slot : slots) {
      if (slot.passes != null) {
        slot.prepare(1, counters); // The norm reads only coefficients that no count affects.
      }
    }
    double sum = elementWise.squaredNorm() + wholeTensors.squaredNorm();
    for (RowSweep table : tables) {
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
    for (RowSweep table : tables) {
      table.update();
    }
    collectUnusable();
  }

  private void collectUnusable() {
    List<Integer> unusable = null;
    for (CpuSlot slot : slots) {
      if (slot.unusable) {
        slot.unusable = false;
        unusable = unusable == null ? new ArrayList<>() : unusable;
        unusable.add(slot.index());
      }
    }
    if (unusable != null) {
      faults = new Faults(unusable, List.of(), false, null);
    }
  }

  /** The update has zeroed the dense gradients, if it ran. */
  private void zeroWhatIsLeft(boolean applied) {
    for (Gradient gradient : gradients) {
      if (gradient != null && (!applied || gradient.rows() != null)) {
        gradient.values().memory().fill((byte) 0);
      }
    }
  }

  private Recipe recipeFor(CpuSlot bound, Span gradient) {
    MemoryKind kind = MemoryKind.of(gradient);
    Recipe last = bound.lastRecipe();
    if (last != null
        && last.variant.gradientType() == gradient.type()
        && last.variant.gradientKind() == kind) {
      return last;
    }
    Slot slot = bound.slot();
    MemoryKind weightKind = MemoryKind.of(slot.weight());
    return recipes.get(
        new Variant(slot.layout(), slot.sparse(), weightKind, gradient.type(), kind),
        rules[slot.group()]);
  }

  private List<CpuSlot> select(Predicate<Slot> test) {
    return Arrays.stream(slots).filter(slot -> test.test(slot.slot())).toList();
  }
}
