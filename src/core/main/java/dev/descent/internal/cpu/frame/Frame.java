package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;
import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.internal.cpu.trace.Access;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Mask;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.BufferSpec;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.Squares;
import dev.descent.internal.plan.StateSpec;
import dev.descent.internal.rules.Element;
import dev.descent.internal.rules.Formula;
import dev.descent.internal.rules.Terms;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** One pass of a rule over a tensor, with the stages around it. Mirrors frame.cuh. */
final class Frame implements Element {
  private final Trace trace;
  private final Noise noise;
  private final Guard guard;
  private final List<Stored.Write> writes = new ArrayList<>();
  private final Map<String, Stored> states = new HashMap<>();
  private final Variant variant;
  private final Layout layout;
  private final Stages stages;
  private final Cell gradientCell;
  private final Stored weight;

  /** After unscaling and clipping by value. */
  private final Floats intake;

  private final Floats gradient;
  private int nextCoefficient = Coefficients.FIRST_OF_UPDATE;

  /**
   * Starts a loop.
   *
   * @param staged whether compact state has been decoded into the scratch
   */
  Frame(Trace trace, Variant variant, Stages stages, boolean staged) {
    this.trace = trace;
    noise = new Noise(trace);
    guard = new Guard(trace);
    this.variant = variant;
    this.stages = stages;
    layout = variant.layout();
    gradientCell = trace.cell(Operand.GRADIENT, variant.gradientType(), variant.gradientKind());
    weight = loadWeight();
    Floats raw = Halves.load(gradientCell, 0);
    guard.require(raw);
    intake = new GradientIntake(trace, stages).apply(raw);
    gradient = prepareGradient();
    List<StateSpec> specs = layout.rule().elementStates();
    for (int i = 0; i < specs.size(); i++) {
      if (specs.get(i).used()) {
        states.put(specs.get(i).name(), loadState(i, specs.get(i), staged));
      }
    }
  }

  /** Traces the pass that changes the weights and the state. */
  static Program update(Variant variant, Stages stages, Formula formula) {
    Function<Boolean, Frame> another =
        staged -> new Frame(variant.newTrace(false), variant, stages, staged);
    Frame whole = another.apply(false);
    whole.finish(whole.nextWeight(formula), false);
    Layout layout = variant.layout();
    boolean staged = layout.hasOnlyCompactState();
    Kernel quick =
        staged
            ? inTwoLoops(another.apply(true), another.apply(true), formula)
            : whole.compile("Update_");
    Kernel kernel =
        new GuardedKernel(
            quick,
            () -> {
              Frame careful = another.apply(false);
              careful.finish(careful.nextWeight(formula), true);
              return careful.compile("Careful_");
            });
    List<Access> accesses = whole.trace.accesses();
    if (layout.hasCompactState()) {
      kernel = new CompactKernel(kernel, variant, staged);
      accesses = accesses.stream().map(Frame::writtenIfState).toList();
    }
    return new Program(
        kernel,
        quick,
        whole.stride(),
        accesses,
        stages.measuresParameters() ? Program.Sums.PARAMETER : Program.Sums.PLAIN);
  }

  /**
   * Cuts the quick loop in two at the new weight. In one loop, so many operations wait for the root
   * and the division that the processor cannot start on the next elements. The first loop writes
   * only to the scratch, so the second may still stop anywhere.
   */
  private static Kernel inTwoLoops(Frame rule, Frame weights, Formula formula) {
    rule.trace.storeScratch(Workspace.NEXT_WEIGHTS, rule.nextWeight(formula));
    rule.commit(false);
    weights.guard.clear();
    weights.finish(weights.trace.loadScratch(Workspace.NEXT_WEIGHTS), false);
    return new KernelPair(rule.compile("Rule_"), weights.compile("Weights_"));
  }

  /** A tail must start on a block's boundary, or it would get the wrong scale and noise. */
  private int stride() {
    return layout.storage() == Storage.COMPACT ? Layout.BLOCK : trace.stride();
  }

  private Floats nextWeight(Formula formula) {
    Floats change = formula.update(this);
    if (layout.rule().decoupledDecay() != 0) {
      Floats decayed = change.add(trace.coefficient(Coefficients.DECOUPLED_DECAY).mul(weight()));
      change =
          layout.rule().decaysCautiously()
              ? decayed.blend(change, change.mul(weight()).lt(trace.constant(0f)))
              : decayed;
    }
    weight.requireOld(guard);
    return weight().sub(change);
  }

  /** Rounds the new weight, checks it, and stores all that waits for the check. */
  private void finish(Floats next, boolean careful) {
    writes.add(weight.replace(next, guard));
    if (stages.averages()) {
      writes.add(WeightAverage.move(trace, weight(), next, noise, guard));
    }
    if (stages.measuresParameters()) {
      writes.add(choice -> measure(choice.of(next.sub(weight()), trace.constant(0f))));
    }
    commit(careful);
    if (stages.zeroesGradients() && !variant.sparse()) {
      Halves.zero(gradientCell);
    }
  }

  private void measure(Floats change) {
    if (!stages.measuresNorm()) { // Otherwise the norm's pass has the sum already.
      trace.accumulate(Workspace.measured(Squares.GRADIENT), square(intake));
    }
    trace.accumulate(Workspace.measured(Squares.WEIGHT), square(weight()));
    trace.accumulate(Workspace.measured(Squares.CHANGE), square(change));
  }

  private void commit(boolean careful) {
    Mask unusable = careful ? guard.unusable() : null;
    if (unusable != null) {
      trace.tally(unusable);
    } else {
      guard.stopIfInDoubt();
    }
    writes.forEach(write -> write.commit(new Choice(unusable)));
  }

  private Kernel compile(String prefix) {
    return trace.compile(prefix + layout.rule().family());
  }

  /** Traces the dry run that measures the direction and the weights. */
  Program preview(Formula.WholeTensor formula) {
    nextCoefficient = new Coefficients(layout.rule(), variant.sparse(), stages).firstOfDirection;
    Floats direction = formula.direction(this);
    guard.require(direction);
    guard.require(weight());
    Mask unusable = guard.unusable();
    trace.tally(unusable);
    Floats zero = trace.constant(0f);
    Floats usable = direction.blend(zero, unusable);
    Floats scale = trace.scratchScalar(Workspace.SQUARE_SCALE);
    trace.sum(Workspace.SUMS, square(usable.mul(scale)));
    trace.sum(Workspace.WEIGHT_SUMS, square(weight().blend(zero, unusable).mul(scale)));
    if (formula.work() == Formula.Work.FROM_DIRECTION) {
      workCell().store(usable);
    }
    Kernel loop = compile("Preview_");
    return new Program(loop, loop, stride(), trace.accesses(), Program.Sums.WEIGHTS);
  }

  /** Traces the pass that writes g² to the work array, or 0 where g is not finite. */
  Program gradientSquares() {
    guard.require(gradient);
    workCell().store(Terms.flooredSquare(gradient).blend(trace.constant(0f), guard.unusable()));
    return Program.of(trace, "GradientSquares");
  }

  @Override
  public Floats weight() {
    return weight.value();
  }

  @Override
  public Floats gradient() {
    return gradient;
  }

  @Override
  public Floats state(String name) {
    return requireNonNull(states.get(name), name).value();
  }

  /**
   * A subnormal is stored as zero: a fading velocity would otherwise stay one for ever. The caches
   * of squares have a floor instead, and compact blocks round their own to zero.
   */
  @Override
  public Floats store(String name, Floats value) {
    boolean fades =
        layout.rule().states().stream()
            .filter(s -> s.name().equals(name) && s.isSigned())
            .anyMatch(s -> layout.storageOf(s) != Storage.COMPACT);
    writes.add(
        requireNonNull(states.get(name), name).replace(fades ? value.flushed() : value, guard));
    return value;
  }

  @Override
  public Floats coefficient(HistoryCoefficient coefficient) {
    return trace.coefficient(nextCoefficient++);
  }

  @Override
  public boolean sparse() {
    return variant.sparse();
  }

  @Override
  public Floats tensorFactor() {
    return trace.factor();
  }

  @Override
  public Floats work() {
    return workCell().loadFloats(0);
  }

  private Cell workCell() {
    return trace.cell(Operand.WORK, DType.F32, NATIVE);
  }

  private Floats prepareGradient() {
    Floats g = intake;
    if (stages.clipsNorm() || layout.rule().rule().maximize()) {
      g = g.mul(trace.coefficient(Coefficients.RESCALE));
    }
    return layout.rule().coupledDecay() == 0
        ? g
        : g.add(trace.coefficient(Coefficients.COUPLED_DECAY).mul(weight()));
  }

  private Stored loadWeight() {
    Cell cell = trace.cell(Operand.WEIGHT, layout.weightType(), variant.weightKind());
    return switch (layout.weightFormat()) {
      case F32 -> new Formats.Fp32(cell);
      case BF16_RESIDUAL, BF16_CORRECTION -> new Formats.SplitBf16(cell, extraCell(), noise);
      case BF16_STOCHASTIC -> new Formats.StochasticBf16(cell, noise);
      case F16_MASTER -> new Formats.MasteredF16(cell, extraCell());
    };
  }

  private Cell extraCell() {
    BufferSpec extra = requireNonNull(layout.weightFormat().extra(0));
    return trace.cell(Operand.EXTRA, extra.type(), NATIVE);
  }

  private Stored loadState(int index, StateSpec spec, boolean staged) {
    Cell cell = trace.cell(Operand.STATE + index, layout.typeOf(spec), NATIVE);
    return switch (layout.storageOf(spec)) {
      case FULL -> new Formats.Fp32(cell);
      case BF16 -> new Formats.StochasticBf16(cell, noise);
      case COMPACT -> new CompactState(cell, index, staged);
    };
  }

  private static Floats square(Floats x) {
    return x.mul(x);
  }

  /** The encoder, not the traced loop, writes compact codes and scales. */
  private static Access writtenIfState(Access a) {
    boolean written = a.written() || a.operand() >= Operand.STATE;
    return new Access(a.operand(), a.kind(), a.type(), a.sharedBy(), written);
  }
}
