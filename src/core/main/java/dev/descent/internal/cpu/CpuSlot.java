package dev.descent.internal.cpu;

import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.internal.cpu.frame.CompiledPasses;
import dev.descent.internal.cpu.frame.Noise;
import dev.descent.internal.cpu.frame.Operand;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RateHistory;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.StateSpec;
import dev.descent.internal.rules.Formula;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** One parameter as the kernels need it, with the gradient that is bound now. */
final class CpuSlot {
  /**
   * Shared by all rules without a rate history, so that it stays in the cache. It never advances.
   */
  private static final RateHistory NO_HISTORY = new RateHistory();

  final Operands operands = new Operands();
  final RateHistory history;

  /** The loops to run, or null while there is no gradient. */
  @Nullable CompiledPasses passes;

  /** Set by any thread that meets an element that it cannot update. */
  boolean nonFinite;

  /** Set by the norm's pass if the gradient is not finite. */
  boolean causesSkip;

  private final int index;
  private final Slot slot;
  private final long noiseStream;
  private final boolean noisy;
  private final @Nullable Span historyBuffer;
  private @Nullable PreparedRule preparedRule;
  private long step;
  private float[] ownCoefficients = new float[0];

  CpuSlot(int index, Slot slot) {
    this.index = index;
    this.slot = slot;
    noiseStream = slot.noiseStream();
    historyBuffer = slot.buffers().get(RateHistory.BUFFER.name());
    history = historyBuffer == null ? NO_HISTORY : new RateHistory();
    noisy = slot.layout().storage() != Storage.FULL || slot.layout().averaged();
    place(Operand.WEIGHT, slot.weight());
    place(Operand.EXTRA, slot.extra());
    place(Operand.AVERAGE, slot.buffers().get(Layout.AVERAGE));
    List<StateSpec> states = slot.layout().rule().states();
    for (int i = 0; i < states.size(); i++) {
      place(Operand.STATE + i, slot.buffers().get(states.get(i).name()));
      place(Operand.SCALES + i, slot.buffers().get(states.get(i).scaleName()));
    }
  }

  int index() {
    return index;
  }

  Slot slot() {
    return slot;
  }

  /** Returns the present settings, while there is a gradient. */
  Rule rule() {
    return Objects.requireNonNull(preparedRule).coefficients.rule();
  }

  /** Returns the formula of {@link #rule}. */
  Formula formula() {
    return Objects.requireNonNull(preparedRule).coefficients.formula();
  }

  /** Returns the count that {@link #prepare} was last given. */
  long step() {
    return step;
  }

  /** Returns the prepared rule that was bound last, which usually fits a new gradient too. */
  @Nullable PreparedRule lastPreparedRule() {
    return preparedRule;
  }

  void setPreparedRule(PreparedRule preparedRule) {
    this.preparedRule = preparedRule;
    if (passes != null) {
      passes = preparedRule.passes;
    }
    if (ownCoefficients.length != preparedRule.coefficients.size()) {
      ownCoefficients = new float[preparedRule.coefficients.size()];
    }
  }

  void bind(Span gradient, PreparedRule preparedRule) {
    setPreparedRule(preparedRule);
    passes = preparedRule.passes;
    place(Operand.GRADIENT, gradient);
  }

  void unbind() {
    passes = null;
    operands.clear(Operand.GRADIENT);
  }

  /** Counts a step of this parameter, and prepares it. */
  void advance(CpuCounters counters) {
    long step = counters.advance(index);
    if (historyBuffer != null) {
      history.advance(historyBuffer.memory(), counters.rate(slot.group()), step);
    }
    prepare(step, counters);
  }

  /** Works out the coefficients and the noise for this parameter's {@code step}-th step. */
  @SuppressWarnings("ReferenceEquality") // The same array, not an equal one.
  void prepare(long step, CpuCounters counters) {
    this.step = step;
    float[] coefficients =
        Objects.requireNonNull(preparedRule).coefficients(this, ownCoefficients, step, counters);
    if (operands.coefficients != coefficients) { // Avoids contending for the cache line.
      operands.coefficients = coefficients;
    }
    if (noisy) {
      operands.noise = Noise.counter(counters.seed(), noiseStream, step, slot.firstElement());
    }
  }

  void place(int operand, @Nullable Span span) {
    if (span != null) {
      operands.place(operand, span);
    }
  }
}
