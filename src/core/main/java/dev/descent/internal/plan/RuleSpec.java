package dev.descent.internal.plan;

import dev.descent.Options;
import dev.descent.Rule;
import dev.descent.RuleDescriptor.Decay;
import java.util.List;

/**
 * A rule as the back ends see it.
 *
 * @param family names the formula, and its file in {@code kernels/}
 * @param savedName what checkpoints call it. Two rules share one only if their states mean the same
 * @param states in the order in which the kernel numbers them
 * @param settings in the order of the kernel's {@code Settings}; a flag is 0 or 1
 * @param needsWholeTensor whether an element's step depends on the rest of its tensor
 * @param takesSparseRows whether the rule means something when applied to touched rows alone
 * @param isRowWise whether it keeps one cache for each row of a sparse table, and so takes no dense
 *     gradient
 * @param keepsAverage whether the rule averages its iterates, for which it has a {@link
 *     RateHistory}
 */
public record RuleSpec(
    Rule rule,
    String family,
    String savedName,
    Decay decay,
    List<StateSpec> states,
    List<Double> settings,
    boolean needsWholeTensor,
    boolean takesSparseRows,
    boolean isRowWise,
    boolean keepsAverage) {
  /** The most states of any rule. */
  public static final int MAX_STATES = 3;

  /** The most settings that a kernel can take. */
  public static final int MAX_SETTINGS = 16;

  /** The most numbers that a kernel can work out once for each tensor and step. */
  public static final int MAX_COEFFICIENTS = 16;

  /**
   * Magnitudes are clamped to at least this before squaring. That keeps subnormals, which stall
   * many processors, out of the second moments, and can only shorten a step.
   */
  public static final float LEAST_SQUARED = 0x1p-56f;

  public RuleSpec {
    if (states.size() > MAX_STATES || settings.size() > MAX_SETTINGS) {
      throw new IllegalArgumentException(
          "%s has %d states and %d settings; a kernel takes at most %d and %d"
              .formatted(family, states.size(), settings.size(), MAX_STATES, MAX_SETTINGS));
    }
  }

  /** Returns the states that the frame loads and stores, which come first among {@link #states}. */
  public List<StateSpec> elementStates() {
    return states.stream().filter(StateSpec::isPerElement).toList();
  }

  /** Returns w where the frame applies g += wθ, and otherwise 0. */
  public double coupledDecay() {
    return decay == Decay.COUPLED ? rule.weightDecay() : 0;
  }

  /** Returns whether the decoupled decay spares elements whose own step leads away from zero. */
  public boolean decaysCautiously() {
    return rule instanceof Options.HasCautiousDecay<?> option && option.cautiousDecay();
  }

  /** Returns w where the frame applies θ −= λwθ, and otherwise 0. */
  public double decoupledDecay() {
    return decay == Decay.DECOUPLED ? rule.weightDecay() : 0;
  }
}
