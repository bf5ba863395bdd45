package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;
import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.internal.cpu.trace.Access;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Mask;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.ParameterSquares;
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
  private final List<StoredValue.Write> writes = new ArrayList<>();
  private final Map<String, StoredValue> states = new HashMap<>();
  private final LoopSignature signature;
  private final Layout layout;
  private final Stages stages;
  private final Cell gradientCell;
  private final StoredValue weight;

  /** After unscaling and clipping by value. */
  private final Floats unscaled;

  private final Floats gradient;
  private int nextCoefficient = Coefficients.FIRST_OF_UPDATE;

  /** Whether this is the second loop of a {@link GuardedKernel}. */
  private boolean isSlowPath;

  /**
   * Starts a loop.
   *
   * @param staged whether compact state has been decoded into the scratch
   */
  Frame(Trace trace, LoopSignature signature, Stages stages, boolean staged) {
    this.trace = trace;
    noise = new Noise(trace);
    guard = new Guard(trace);
    this.signature = signature;
    this.stages = stages;
    layout = signature.layout();
    gradientCell = trace.cell(Operand.GRADIENT, signature.gradientType(), signature.gradientKind());
    weight =
        Formats.ofWeight(
            layout.weightFormat(),
            trace.cell(Operand.WEIGHT, layout.weightType(), signature.weightKind()),
            noise);
    Floats raw = HalfPrecision.load(gradientCell, 0);
    guard.require(raw);
    unscaled = new UnscaleAndClip(trace, stages).apply(raw);
    gradient = prepareGradient();
    guard.require(gradient); // Adding the decay can overflow.
    List<StateSpec> specs = layout.rule().elementStates();
    for (int i = 0; i < specs.size(); i++) {
      if (specs.get(i).used()) {
        states.put(specs.get(i).name(), loadState(i, specs.get(i), staged));
      }
    }
  }

  /** Traces the pass that changes the weights and the state. */
  static Program update(LoopSignature signature, Stages stages, Formula formula) {
    Function<Boolean, Frame> another =
        staged -> new Frame(signature.newTrace(false), signature, stages, staged);
    Frame whole = another.apply(false);
    whole.finish(whole.nextWeight(formula));
    Layout layout = signature.layout();
    boolean staged = layout.hasOnlyCompactState();
    Kernel fastPath =
        staged
            ? inTwoLoops(another.apply(true), another.apply(true), formula)
            : whole.compile("Update_");
    Kernel kernel =
        new GuardedKernel(
            fastPath,
            () -> {
              Frame slowPath = another.apply(false);
              slowPath.isSlowPath = true;
              slowPath.finish(slowPath.nextWeight(formula));
              return slowPath.compile("SlowPath_");
            });
    List<Access> accesses = whole.trace.accesses();
    if (layout.hasCompactState()) {
      kernel = new CompactKernel(kernel, signature, staged);
      accesses = accesses.stream().map(Frame::writtenIfState).toList();
    }
    return new Program(
        kernel,
        fastPath,
        whole.stride(),
        accesses,
        measures(signature, stages) ? Program.SumKind.PARAMETER : Program.SumKind.PLAIN);
  }

  /**
   * Cuts the fast path in two at the new weight. In one loop, so many operations wait for the root
   * and the division that the processor cannot start on the next elements. The first loop writes
   * only to the scratch, so the second may still stop anywhere.
   */
  private static Kernel inTwoLoops(Frame rule, Frame weights, Formula formula) {
    rule.trace.storeScratch(Workspace.NEXT_WEIGHTS, rule.nextWeight(formula));
    rule.commit();
    weights.guard.clear();
    weights.finish(weights.trace.loadScratch(Workspace.NEXT_WEIGHTS));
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

  /** Rounds the new weight, checks it, and stores every value that was waiting for that check. */
  private void finish(Floats next) {
    writes.add(weight.replace(next, guard));
    if (layout.averaged()) {
      writes.add(WeightAverage.update(trace, weight(), next, noise, guard, isSlowPath));
    }
    if (measures(signature, stages)) {
      writes.add(selector -> measure(selector.of(next.sub(weight()), trace.constant(0f))));
    }
    commit();
    if (stages.zeroesGradients() && !signature.sparse()) {
      HalfPrecision.zero(gradientCell);
    }
  }

  /** A sparse table is not measured, since a step visits only some of its rows. */
  private static boolean measures(LoopSignature signature, Stages stages) {
    return stages.measuresParameters() && !signature.sparse();
  }

  private void measure(Floats change) {
    if (!stages.measuresNorm()) { // Otherwise the norm's pass has the sum already.
      trace.accumulate(Workspace.measured(ParameterSquares.GRADIENT), square(unscaled));
    }
    trace.accumulate(Workspace.measured(ParameterSquares.WEIGHT), square(weight()));
    trace.accumulate(Workspace.measured(ParameterSquares.CHANGE), square(change));
  }

  private void commit() {
    Mask nonFinite = isSlowPath ? guard.nonFinite() : null;
    if (nonFinite != null) {
      trace.addToResult(nonFinite);
    } else {
      guard.stopUnlessSumIsFinite();
    }
    writes.forEach(write -> write.commit(new LaneSelector(nonFinite)));
  }

  private Kernel compile(String prefix) {
    return trace.compile(prefix + layout.rule().family());
  }

  /** Traces the dry run that measures the direction and the weights. */
  Program dryRun(Formula.WholeTensor formula) {
    nextCoefficient = new Coefficients(layout.rule(), signature.sparse(), stages).firstOfDirection;
    Floats direction = formula.direction(this);
    guard.require(direction);
    guard.require(weight());
    Mask nonFinite = guard.nonFinite();
    Floats zero = trace.constant(0f);
    Floats finite = direction.blend(zero, nonFinite);
    Floats scale = trace.scratchScalar(Workspace.SQUARE_SCALE);
    trace.sum(Workspace.SUMS, square(finite.mul(scale)));
    trace.sum(Workspace.WEIGHT_SUMS, square(weight().blend(zero, nonFinite).mul(scale)));
    if (formula.work() == Formula.WorkSource.FROM_DIRECTION) {
      workCell().store(finite);
    }
    Kernel loop = compile("DryRun_");
    return new Program(loop, loop, stride(), trace.accesses(), Program.SumKind.WEIGHTS);
  }

  /** Traces the pass that writes g² to the work array, or 0 where g is not finite. */
  Program gradientSquares() {
    guard.require(gradient);
    workCell().store(Terms.flooredSquare(gradient).blend(trace.constant(0f), guard.nonFinite()));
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
   * Flushes subnormals to zero, since a decaying velocity would otherwise stay subnormal for ever.
   * Second moments have a floor instead, and compact blocks round subnormals to zero themselves.
   */
  @Override
  public Floats store(String name, Floats value) {
    boolean flushes =
        layout.rule().states().stream()
            .filter(s -> s.name().equals(name) && s.isSigned())
            .anyMatch(s -> layout.storageOf(s) != Storage.COMPACT);
    writes.add(
        requireNonNull(states.get(name), name).replace(flushes ? value.flushed() : value, guard));
    return value;
  }

  /**
   * The fast path spreads the sign bit over each value below the least normal one, in two
   * instructions. That also makes a NaN of −0, which the slow path then stores correctly.
   */
  @Override
  public Floats nonNegative(Floats x) {
    Floats zero = trace.constant(0f);
    if (isSlowPath) {
      Floats tooSmall = zero.blend(trace.constant(Float.NaN), x.lt(zero));
      return x.blend(tooSmall, x.lt(trace.constant(Float.MIN_NORMAL)));
    }
    Ints bits = x.bits();
    return bits.shiftRightSigned(31, bits.lt(Float.floatToIntBits(Float.MIN_NORMAL))).asFloats();
  }

  @Override
  public Floats coefficient(HistoryCoefficient coefficient) {
    return trace.coefficient(nextCoefficient++);
  }

  @Override
  public boolean sparse() {
    return signature.sparse();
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
    Floats g = unscaled;
    if (stages.clipsNorm() || layout.rule().rule().maximize()) {
      g = g.mul(trace.coefficient(Coefficients.RESCALE));
    }
    return layout.rule().coupledDecay() == 0
        ? g
        : g.add(trace.coefficient(Coefficients.COUPLED_DECAY).mul(weight()));
  }

  private StoredValue loadState(int index, StateSpec spec, boolean staged) {
    Cell cell = trace.cell(Operand.STATE + index, layout.typeOf(spec), NATIVE);
    return switch (layout.storageOf(spec)) {
      case FULL ->
          spec.startsAtWeight() ? WeightAverage.load(cell, weight()) : new Formats.Fp32(cell);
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
