package dev.descent.internal.rules;

import static dev.descent.RuleDescriptor.Decay.COUPLED;
import static dev.descent.RuleDescriptor.Decay.DECOUPLED;
import static dev.descent.RuleDescriptor.Decay.IN_FORMULA;
import static dev.descent.internal.plan.StateSpec.signed;
import static dev.descent.internal.plan.StateSpec.unsigned;

import dev.descent.CustomRule;
import dev.descent.Options;
import dev.descent.RmsProp;
import dev.descent.Rule;
import dev.descent.RuleDescriptor;
import dev.descent.RuleDescriptor.Decay;
import dev.descent.Storage;
import dev.descent.internal.custom.CustomProgram;
import dev.descent.internal.plan.Extent;
import dev.descent.internal.plan.MuonMatrix;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.StateSpec;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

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

  /**
   * Lion follows its sign, however small it is. Where gradients stop it decays far below its
   * neighbours, and 8 bits would round it to zero.
   */
  private static final StateSpec LION_MOMENT = FIRST_MOMENT.atLeast(Storage.BF16);

  /** Each row's rate trains the command line's classifier well, and is its default there. */
  private static final List<Row<?>> TABLE =
      List.of(
          // Without state, the two forms of decay are the same.
          new Row<>(
              Rule.sgd(0.2),
              r ->
                  new Definition("sgd", new SgdFormula(), COUPLED)
                      .sparseIf(true)
                      .decoupledAs(() -> r)),
          new Row<>(
              Rule.momentum(0.05),
              r ->
                  new Definition("momentum", new MomentumFormula(r), COUPLED, VELOCITY)
                      .settings(r.momentum(), r.dampening(), flag(r.learningRateInVelocity()))
                      .savedAs(heavyBallName("momentum", r))),
          new Row<>(
              Rule.nesterov(0.05),
              r ->
                  new Definition("nesterov", new NesterovFormula(r), COUPLED, VELOCITY)
                      .settings(r.momentum(), flag(r.learningRateInVelocity()))
                      .savedAs(heavyBallName("nesterov", r))),
          new Row<>(
              Rule.adagrad(0.02),
              r ->
                  new Definition(
                          "adagrad",
                          new AdaGradFormula(r),
                          COUPLED,
                          (r.rowWise() ? ROW_CACHE : CACHE).startingAt(r.initialAccumulator()))
                      .settings(r.epsilon(), flag(r.epsilonInsideRoot()), r.learningRateDecay())
                      .dividesByRoot(r.epsilon(), r.epsilonInsideRoot())
                      .rowWiseIf(r.rowWise())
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
                          r.momentum())
                      .dividesByRoot(r.epsilon(), r.epsilonInsideRoot())
                      .switchesState("momentum", VELOCITY, r.momentum())),
          new Row<>(
              Rule.adadelta(),
              r ->
                  new Definition(
                          "adadelta", new AdadeltaFormula(r), COUPLED, CACHE, unsigned("delta"))
                      .settings(r.rho(), r.epsilon())
                      .dividesByRoot(r.epsilon(), true)),
          new Row<>(
              Rule.adam(0.002),
              r ->
                  adam(r, COUPLED)
                      .decoupledAs(
                          () -> r.weightDecay() == 0 ? Rule.of("AdamW", r.settings()) : null)),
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
                      .settings(r.beta1(), r.beta2(), r.epsilon(), NAdamFormula.fadePerStep(r))
                      .dividesByRoot(r.epsilon(), false)
                      .decoupledAs(() -> decoupledIfNoDecay(r))),
          new Row<>(
              Rule.radam(0.003),
              r ->
                  new Definition(
                          "radam", new RAdamFormula(r), decayOf(r), FIRST_MOMENT, SECOND_MOMENT)
                      .settings(r.beta1(), r.beta2(), r.epsilon())
                      .dividesByRoot(r.epsilon(), false)
                      .decoupledAs(() -> decoupledIfNoDecay(r))),
          new Row<>(
              Rule.asgd(0.2),
              r ->
                  new Definition(
                          "asgd",
                          new AsgdFormula(r),
                          COUPLED,
                          longLived("iterateAverage").startingAtWeight())
                      .settings(r.decay(), r.power(), r.averagingStart())
                      .readsWeightIf(true)),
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
                      .settings(r.beta1(), r.beta2(), r.beta3(), r.alpha(), r.epsilon())
                      .dividesByRoot(r.epsilon(), false)),
          new Row<>(
              Rule.scheduleFreeAdamW(0.01),
              r ->
                  new Definition(
                          "schedule_free",
                          new ScheduleFreeAdamWFormula(r),
                          IN_FORMULA,
                          SECOND_MOMENT,
                          longLived("iterateOffset"))
                      .settings(r.beta1(), r.beta2(), r.epsilon(), r.weightDecay())
                      .dividesByRoot(r.epsilon(), false)),
          new Row<>(
              Rule.lion(0.0003),
              r ->
                  new Definition("lion", new LionFormula(r), DECOUPLED, LION_MOMENT)
                      .settings(r.beta1(), r.beta2())),
          new Row<>(
              Rule.lamb(0.01),
              r ->
                  new Definition(
                          "lamb", new LambFormula(r), IN_FORMULA, FIRST_MOMENT, SECOND_MOMENT)
                      .settings(r.beta1(), r.beta2(), r.epsilon(), r.weightDecay())
                      .dividesByRoot(r.epsilon(), false)
                      .readsWeightIf(true)),
          new Row<>(
              Rule.muon(0.002),
              r ->
                  new Definition(
                          "muon",
                          new MuonFormula(r),
                          DECOUPLED,
                          VELOCITY,
                          ROW_VARIANCE.oneFor(MuonMatrix.rowsOf(r)).onlyIf(r.norMuon()))
                      .settings(r.momentum(), flag(r.nesterov()), r.epsilon(), r.beta2())
                      .checksShapes((name, shape) -> MuonMatrix.check(name, r, shape))
                      .builtIntoEngine(r.newtonSchulz())),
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
                          flag(r.t5Form()))
                      .dividesByRoot(r.epsilon(), r.t5Form())
                      .readsWeightIf(!r.t5Form())));

  private Rules() {}

  /** Implements {@link Rule#all}. */
  public static List<Rule> all() {
    return TABLE.stream().<Rule>map(Row::defaults).toList();
  }

  /** Implements {@link Rule#descriptor}. */
  public static RuleDescriptor descriptor(Rule rule) {
    Definition definition = definition(rule);
    RuleSpec spec = definition.spec(rule);
    List<RuleDescriptor.State> states =
        spec.elementStates().stream()
            .filter(StateSpec::used)
            .map(state -> new RuleDescriptor.State(state.name(), state.initial()))
            .toList();
    return new RuleDescriptor(
        states,
        spec.decay(),
        spec.needsWholeTensor(),
        spec.keepsAverage(),
        definition.readsWeight(),
        spec.states().stream().anyMatch(state -> state.extent() == Extent.COLUMNS),
        definition.decoupledForm(rule));
  }

  public static RuleSpec spec(Rule rule) {
    return definition(rule).spec(rule);
  }

  /**
   * Refuses an ε so small that the floor of {@link Terms#weightedSquare} would shorten a step by
   * more than 1.4%. Such a rule can still be made, so that a saved model that has one opens.
   */
  public static void checkEpsilon(Rule rule) {
    definition(rule).checkEpsilon(rule.name());
  }

  public static Formula formula(Rule rule) {
    return definition(rule).formula();
  }

  public static Definition definition(Rule rule) {
    if (rule instanceof CustomRule own) {
      return custom(own);
    }
    return TABLE.stream()
        .filter(row -> row.defaults().getClass() == rule.getClass())
        .findFirst()
        .orElseThrow(() -> new IllegalStateException(rule.name() + " has no row in Rules"))
        .definitionFor(rule);
  }

  /** The row of every user's rule, which has no defaults to stand in the table with. */
  private static Definition custom(CustomRule r) {
    CustomProgram program = CustomProgram.of(r.formula());
    double[] settings = program.settings().stream().mapToDouble(r::setting).toArray();
    StateSpec[] states = program.states().toArray(StateSpec[]::new);
    return new Definition("custom", new CustomFormula(program, settings), decayOf(r), states)
        .settings(settings)
        .readsWeightIf(program.readsWeight())
        .savedAs(r.name() + " with the formula " + program.digest())
        .decoupledAs(() -> decoupledIfNoDecay(r));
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
        .dividesByRoot(r.epsilon(), r.epsilonInsideRoot())
        .sparseIf(!r.amsGrad());
  }

  private static String heavyBallName(String kernel, Options.HeavyBall<?> r) {
    return r.learningRateInVelocity() ? kernel + " with the rate in the velocity" : kernel;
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

  private static <R extends Rule & Options.HasDecayChoice<R>> @Nullable Rule decoupledIfNoDecay(
      R rule) {
    return rule.weightDecay() == 0 ? rule.withDecoupledWeightDecay() : null;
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
}
