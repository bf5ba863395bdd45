package dev.descent.internal.rules;

import static dev.descent.RuleDescriptor.Decay.COUPLED;
import static dev.descent.RuleDescriptor.Decay.DECOUPLED;
import static dev.descent.RuleDescriptor.Decay.IN_FORMULA;
import static dev.descent.internal.plan.StateSpec.signed;
import static dev.descent.internal.plan.StateSpec.unsigned;

import dev.descent.Adadelta;
import dev.descent.Adafactor;
import dev.descent.Muon;
import dev.descent.Options;
import dev.descent.RmsProp;
import dev.descent.Rule;
import dev.descent.RuleDescriptor;
import dev.descent.RuleDescriptor.Decay;
import dev.descent.Storage;
import dev.descent.internal.plan.Extent;
import dev.descent.internal.plan.MuonMatrix;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.StateSpec;
import dev.descent.internal.settings.Require;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/** The table of rules. Every other list of rules, and every fact about one, comes from here. */
public final class Rules {
  private static final StateSpec FIRST_MOMENT = signed("firstMoment");
  private static final StateSpec SECOND_MOMENT = unsigned("secondMoment");
  private static final StateSpec VELOCITY = signed("velocity");
  private static final StateSpec CACHE = unsigned("cache");
  private static final StateSpec ROW_CACHE = unsigned("rowCache").oneFor(Extent.ROWS);
  private static final StateSpec ROW_VARIANCE = unsigned("rowVariance");

  /** On a steady gradient the step divides by g − mean, which any rounding would swamp. */
  private static final StateSpec MEAN = signed("mean").atLeast(Storage.FULL);

  /** A running maximum keeps every upward rounding error, which in 8 bits can be 12%. */
  private static final StateSpec INFINITY_NORM = unsigned("infinityNorm").atLeast(Storage.BF16);

  /** It is only ever multiplied, so the errors of 8 bits would compound. */
  private static final StateSpec STEP_SIZE = unsigned("stepSize").atLeast(Storage.BF16);

  /** Each row's rate trains the command line's classifier well, and is its default there. */
  private static final List<Row<?>> TABLE =
      List.of(
          new Row<>(
              Rule.sgd(0.2), _ -> new Definition("sgd", new SgdFormula(), COUPLED).sparseIf(true)),
          new Row<>(
              Rule.momentum(0.05),
              r ->
                  new Definition("momentum", new MomentumFormula(r), COUPLED, VELOCITY)
                      .settings(r.momentum(), r.dampening(), flag(r.learningRateInVelocity()))),
          new Row<>(
              Rule.nesterov(0.05),
              r ->
                  new Definition("nesterov", new NesterovFormula(r), COUPLED, VELOCITY)
                      .settings(r.momentum(), flag(r.learningRateInVelocity()))),
          new Row<>(
              Rule.adagrad(0.02),
              r ->
                  new Definition(
                          "adagrad",
                          new AdaGradFormula(r),
                          COUPLED,
                          (r.rowWise() ? ROW_CACHE : CACHE).startingAt(r.initialAccumulator()))
                      .settings(r.epsilon(), flag(r.epsilonInsideRoot()), r.learningRateDecay())
                      .sparseIf(true)),
          new Row<>(
              Rule.rmsprop(0.001),
              r ->
                  new Definition(
                          "rmsprop",
                          new RmsPropFormula(r),
                          COUPLED,
                          rmsPropCache(r),
                          MEAN.onlyIf(r.centered()),
                          VELOCITY.onlyIf(r.momentum() > 0))
                      .settings(
                          r.rho(),
                          r.epsilon(),
                          flag(r.epsilonInsideRoot()),
                          flag(r.centered()),
                          r.momentum())),
          new Row<>(
              Rule.adadelta(),
              r ->
                  new Definition(
                          "adadelta", new AdadeltaFormula(r), COUPLED, CACHE, unsigned("delta"))
                      .settings(r.rho(), r.epsilon())),
          new Row<>(Rule.adam(0.002), r -> adam(r, COUPLED)),
          new Row<>(Rule.adamW(0.002), r -> adam(r, DECOUPLED)),
          new Row<>(
              Rule.adamax(0.005),
              r ->
                  new Definition(
                          "adamax", new AdamaxFormula(r), COUPLED, FIRST_MOMENT, INFINITY_NORM)
                      .settings(r.beta1(), r.beta2(), r.epsilon())),
          new Row<>(
              Rule.nadam(0.002),
              r ->
                  new Definition(
                          "nadam", new NAdamFormula(r), decayOf(r), FIRST_MOMENT, SECOND_MOMENT)
                      .settings(r.beta1(), r.beta2(), r.epsilon(), NAdamFormula.fadePerStep(r))),
          new Row<>(
              Rule.radam(0.003),
              r ->
                  new Definition(
                          "radam", new RAdamFormula(r), decayOf(r), FIRST_MOMENT, SECOND_MOMENT)
                      .settings(r.beta1(), r.beta2(), r.epsilon())),
          new Row<>(
              Rule.asgd(0.2),
              r ->
                  new Definition("asgd", new AsgdFormula(r), COUPLED, longLived("iterateAverage"))
                      .settings(r.decay(), r.power(), r.averagingStart())),
          new Row<>(
              Rule.rprop(0.002),
              r ->
                  new Definition(
                          "rprop", new RpropFormula(r), COUPLED, signed("previousSign"), STEP_SIZE)
                      .settings(r.shrinkage(), r.growth(), r.minStep(), r.maxStep())),
          new Row<>(
              Rule.ademamix(0.002),
              r ->
                  new Definition(
                          "ademamix",
                          new AdEMAMixFormula(r),
                          DECOUPLED,
                          FIRST_MOMENT,
                          SECOND_MOMENT,
                          longLived("slowMoment"))
                      .settings(r.beta1(), r.beta2(), r.beta3(), r.alpha(), r.epsilon())),
          new Row<>(
              Rule.scheduleFreeAdamW(0.01),
              r ->
                  new Definition(
                          "schedule_free",
                          new ScheduleFreeAdamWFormula(r),
                          IN_FORMULA,
                          SECOND_MOMENT,
                          longLived("iterateOffset"))
                      .settings(r.beta1(), r.beta2(), r.epsilon(), r.weightDecay())),
          new Row<>(
              Rule.lion(0.0003),
              r ->
                  new Definition("lion", new LionFormula(r), DECOUPLED, FIRST_MOMENT)
                      .settings(r.beta1(), r.beta2())),
          new Row<>(
              Rule.lamb(0.01),
              r ->
                  new Definition(
                          "lamb", new LambFormula(r), IN_FORMULA, FIRST_MOMENT, SECOND_MOMENT)
                      .settings(r.beta1(), r.beta2(), r.epsilon(), r.weightDecay())),
          new Row<>(
              Rule.muon(0.002),
              r ->
                  new Definition(
                          "muon",
                          new MuonFormula(r),
                          DECOUPLED,
                          VELOCITY,
                          ROW_VARIANCE.oneFor(MuonMatrix.rowsOf(r)).onlyIf(r.norMuon()))
                      .settings(r.momentum(), flag(r.nesterov()), r.epsilon(), r.beta2())),
          new Row<>(
              Rule.adafactor(0.03),
              r ->
                  new Definition(
                          "adafactor",
                          new AdafactorFormula(r),
                          DECOUPLED,
                          ROW_VARIANCE.oneFor(Extent.ROWS),
                          unsigned("columnVariance").oneFor(Extent.COLUMNS),
                          unsigned("variance").oneFor(Extent.VECTOR_ELEMENTS))
                      .settings(
                          r.decayRate(),
                          r.epsilon(),
                          r.minimumScale(),
                          r.clipThreshold(),
                          flag(r.t5Form()))));

  private Rules() {}

  /** Implements {@link Rule#all}. */
  public static List<Rule> all() {
    return TABLE.stream().<Rule>map(Row::defaults).toList();
  }

  /** Implements {@link Rule#descriptor}. */
  public static RuleDescriptor descriptor(Rule rule) {
    RuleSpec spec = spec(rule);
    List<RuleDescriptor.State> states =
        spec.elementStates().stream()
            .filter(StateSpec::used)
            .map(state -> new RuleDescriptor.State(state.name(), state.initial()))
            .toList();
    return new RuleDescriptor(states, spec.decay(), spec.needsWholeTensor(), spec.keepsAverage());
  }

  public static RuleSpec spec(Rule rule) {
    Definition definition = definition(rule);
    boolean whole = definition.formula instanceof Formula.WholeTensor;
    return new RuleSpec(
        rule,
        definition.kernel,
        definition.decay,
        definition.states,
        definition.settings,
        whole,
        definition.sparse,
        definition.formula instanceof Formula.Averaging);
  }

  /**
   * Refuses an ε so small that the floor of {@link Terms#weightedSquare} would shorten a step by
   * more than 1.4%. Such a rule can still be made, so that a saved model that has one opens.
   */
  public static void checkEpsilon(Rule rule) {
    if (rule instanceof Options.HasEpsilon<?> own
        && !(rule instanceof Muon)
        && definition(rule).states.stream()
            .anyMatch(s -> !s.isSigned() && !s.equals(INFINITY_NORM))) {
      boolean inside =
          rule instanceof Adadelta
              || (rule instanceof Adafactor a && a.t5Form())
              || (rule instanceof Options.HasRoot<?> r && r.epsilonInsideRoot());
      double least = inside ? 1e-32 : 1e-15;
      Require.that(
          own.epsilon() >= least,
          rule.name() + "'s epsilon",
          own.epsilon(),
          "at least "
              + least
              + ", because a gradient below 1.4e-17 is squared as if it were that large");
    }
  }

  public static Formula formula(Rule rule) {
    return definition(rule).formula;
  }

  private static Definition definition(Rule rule) {
    return TABLE.stream()
        .filter(row -> row.defaults().getClass() == rule.getClass())
        .findFirst()
        .orElseThrow(() -> new IllegalStateException(rule.name() + " has no row in Rules"))
        .definitionFor(rule);
  }

  private static Definition adam(Options.AdamFamily<?> r, Decay decay) {
    // AMSGrad's maximum would keep the peaks of both states' rounding noise.
    StateSpec second = r.amsGrad() ? SECOND_MOMENT.atLeast(Storage.BF16) : SECOND_MOMENT;
    StateSpec maximum = unsigned("maxSecondMoment").atLeast(Storage.BF16).onlyIf(r.amsGrad());
    return new Definition("adam", new AdamFormula(r), decay, FIRST_MOMENT, second, maximum)
        .settings(
            r.beta1(),
            r.beta2(),
            r.epsilon(),
            flag(r.epsilonInsideRoot()),
            flag(r.biasCorrection()))
        .sparseIf(!r.amsGrad());
  }

  /**
   * On a steady gradient the variance only decays, so its rounding errors are never forgotten.
   * RMSProp with momentum shares the centered kernels, and with them the format.
   */
  private static StateSpec rmsPropCache(RmsProp r) {
    StateSpec cache = r.centered() ? unsigned("variance") : CACHE;
    return r.centered() || r.momentum() > 0 ? cache.atLeast(Storage.BF16) : cache;
  }

  /**
   * Returns an fp32 state. One that averages 10,000 steps or more would accumulate that many
   * rounding errors.
   */
  private static StateSpec longLived(String name) {
    return signed(name).atLeast(Storage.FULL);
  }

  private static Decay decayOf(Options.HasDecayChoice<?> rule) {
    return rule.decoupledWeightDecay() ? DECOUPLED : COUPLED;
  }

  private static double flag(boolean on) {
    return on ? 1 : 0;
  }

  /** A rule at its defaults, and how to describe it at any settings. */
  private record Row<R extends Rule>(R defaults, Function<R, Definition> describe) {
    @SuppressWarnings("unchecked") // The caller has compared the classes.
    Definition definitionFor(Rule rule) {
      return describe.apply((R) rule);
    }
  }

  /** What a row says about a rule with given settings. */
  private static final class Definition {
    final String kernel;
    final Formula formula;
    final Decay decay;
    final List<StateSpec> states;
    List<Double> settings = List.of();
    boolean sparse;

    /** Takes the name of the rule's .cu file, and the states in the order of its kStates. */
    Definition(String kernel, Formula formula, Decay decay, StateSpec... states) {
      this.kernel = kernel;
      this.formula = formula;
      this.decay = decay;
      this.states = List.of(states);
    }

    /** Takes the numbers in the order of the kernel's {@code Settings}. */
    Definition settings(double... values) {
      settings = Arrays.stream(values).boxed().toList();
      return this;
    }

    /** Says whether the rule takes sparse rows, for which its .cu file needs ROW_KERNELS. */
    Definition sparseIf(boolean takesRows) {
      sparse = takesRows;
      return this;
    }
  }
}
