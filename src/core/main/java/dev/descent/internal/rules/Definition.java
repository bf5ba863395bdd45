package dev.descent.internal.rules;

import dev.descent.Rule;
import dev.descent.RuleDescriptor.Decay;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.StateSpec;
import dev.descent.internal.settings.Require;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * What a row of {@link Rules} says about a rule with given settings. The row sets each fact through
 * a package-private method, and the engine reads it through a public one.
 */
public final class Definition {
  /** A numeric setting whose value decides whether the rule has a state: it does above 0. */
  public record StateSwitch(String setting, String state, boolean isOn) {}

  private final String kernel;
  private final Formula formula;
  private final Decay decay;
  private final List<StateSpec> states;
  private List<Double> settings = List.of();
  private String savedName;
  private boolean sparse;
  private boolean rowWise;
  private boolean readsWeight;
  private double epsilon;
  private double leastEpsilon;
  private BiConsumer<String, List<Long>> shapeCheck = (_, _) -> {};
  private @Nullable StateSwitch stateSwitch;
  private @Nullable Object engineSettings;
  private Supplier<@Nullable Rule> decoupledForm = () -> null;

  /** Takes the name of the rule's .cu file, and the states in the order of its kStates. */
  Definition(String kernel, Formula formula, Decay decay, StateSpec... states) {
    this.kernel = kernel;
    this.formula = formula;
    this.decay = decay;
    this.states = List.of(states);
    savedName = kernel;
  }

  /** Takes the numbers in the order of the kernel's {@code Settings}. */
  Definition settings(double... values) {
    settings = Arrays.stream(values).boxed().toList();
    return this;
  }

  /**
   * Sets {@link RuleSpec#savedName}, where rules with one kernel give their states other meanings.
   */
  Definition savedAs(String name) {
    savedName = name;
    return this;
  }

  /** Says whether the rule takes sparse rows, for which its .cu file needs ROW_KERNELS. */
  Definition sparseIf(boolean takesRows) {
    sparse = takesRows;
    return this;
  }

  /** Sets {@link RuleSpec#isRowWise}. */
  Definition rowWiseIf(boolean keepsRowCaches) {
    rowWise = keepsRowCaches;
    return this;
  }

  /** Says whether the step depends on the weight even without weight decay. */
  Definition readsWeightIf(boolean reads) {
    readsWeight = reads;
    return this;
  }

  /** Says that the rule divides by the root of squared gradients, with ε inside or outside it. */
  Definition dividesByRoot(double epsilon, boolean isInside) {
    this.epsilon = epsilon;
    leastEpsilon = isInside ? 1e-32 : 1e-15;
    return this;
  }

  /** Takes a check that is given a parameter's name and shape, and throws if they do not suit. */
  Definition checksShapes(BiConsumer<String, List<Long>> check) {
    shapeCheck = check;
    return this;
  }

  Definition switchesState(String setting, StateSpec state, double value) {
    stateSwitch = new StateSwitch(setting, state.name(), value > 0);
    return this;
  }

  /** Takes the settings that an engine reads only when it is built. */
  Definition builtIntoEngine(Object settings) {
    engineSettings = settings;
    return this;
  }

  /** Says how to get the same rule with decoupled decay, for one whose decay is not decoupled. */
  Definition decoupledAs(Supplier<@Nullable Rule> form) {
    decoupledForm = form;
    return this;
  }

  /** Throws, naming the parameter, unless the rule can train a weight of this shape. */
  public void checkShape(String parameter, List<Long> shape) {
    shapeCheck.accept(parameter, shape);
  }

  public @Nullable StateSwitch stateSwitch() {
    return stateSwitch;
  }

  /** Returns the settings whose change needs a new engine, or null if there are none. */
  public @Nullable Object engineSettings() {
    return engineSettings;
  }

  boolean readsWeight() {
    return readsWeight;
  }

  Formula formula() {
    return formula;
  }

  @Nullable Rule decoupledForm(Rule rule) {
    return decay == Decay.DECOUPLED ? rule : decoupledForm.get();
  }

  void checkEpsilon(String ruleName) {
    Require.that(
        epsilon >= leastEpsilon,
        ruleName + "'s epsilon",
        epsilon,
        "at least "
            + leastEpsilon
            + ", because a gradient below 1.4e-17 is squared as if it were that large");
  }

  RuleSpec spec(Rule rule) {
    return new RuleSpec(
        rule,
        kernel,
        savedName,
        decay,
        states,
        settings,
        formula instanceof Formula.WholeTensor,
        sparse,
        rowWise,
        formula instanceof Formula.Averaging);
  }
}
