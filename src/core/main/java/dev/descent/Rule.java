package dev.descent;

import dev.descent.internal.rules.Rules;
import dev.descent.internal.settings.Records;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * An update rule with its settings: an immutable, validated value.
 *
 * <p>Defaults are PyTorch's. In the formulas θ is the weight, g its gradient, λ the learning rate,
 * w the weight decay and t the parameter's own step count from 1. State starts at zero.
 *
 * <p>Make a rule with a factory, and change it with its {@code with} methods. Any release may add a
 * setting, or a rule. So a record's constructor, a record pattern and a {@code switch} without
 * {@code default} are not part of the stable API.
 */
@SuppressWarnings("deprecation") // The factories are where the constructors are called.
public sealed interface Rule {
  /**
   * Makes the options that all rules share return the rule's own type {@code R}, so that calls
   * chain.
   */
  sealed interface Typed<R extends Rule> extends Rule
      permits Sgd,
          Momentum,
          Nesterov,
          AdaGrad,
          RmsProp,
          Adadelta,
          Adam,
          AdamW,
          Adamax,
          NAdam,
          RAdam,
          Asgd,
          Rprop,
          AdEMAMix,
          ScheduleFreeAdamW,
          Lion,
          Lamb,
          Muon,
          Adafactor,
          CustomRule {
    @Override
    default R withLearningRate(double learningRate) {
      return Records.with(this, "learningRate", learningRate);
    }

    @Override
    default R withWeightDecay(double weightDecay) {
      return Records.with(this, "weightDecay", weightDecay);
    }

    @Override
    default R withMaximize() {
      return Records.with(this, "maximize", true);
    }

    @Override
    default R withSetting(String name, Object value) {
      return withSettings(Collections.singletonMap(name, value));
    }

    @Override
    @SuppressWarnings("unchecked") // R is the record's own type.
    default R withSettings(Map<String, ?> changes) {
      return (R) Records.withAll(this, changes);
    }
  }

  /** Returns λ, before any schedule. */
  double learningRate();

  /** Returns w. Each rule says how it applies it. */
  double weightDecay();

  /** Returns whether the rule climbs the gradient instead of descending it. */
  boolean maximize();

  /** Returns this rule with another learning rate. */
  Rule withLearningRate(double learningRate);

  /** Returns this rule with another weight decay. */
  Rule withWeightDecay(double weightDecay);

  /** Returns this rule set to climb the gradient. */
  Rule withMaximize();

  /**
   * Returns this rule with one of its {@link #settings} changed, as in {@code
   * withSetting("momentum", 0.9)}. All the others stay as they are.
   *
   * @throws IllegalArgumentException if the setting is unknown, or the value is not valid
   */
  Rule withSetting(String name, Object value);

  /** As {@link #withSetting}, for several settings at once. */
  Rule withSettings(Map<String, ?> changes);

  /** Returns the rule's states, its form of weight decay and whether it needs whole tensors. */
  default RuleDescriptor descriptor() {
    return Rules.descriptor(this);
  }

  /** Returns the name of the rule's class, such as "AdamW", or the name of a custom rule. */
  default String name() {
    return getClass().getSimpleName();
  }

  /**
   * Returns every setting by name, as numbers, booleans, strings, lists and maps that JSON can
   * hold.
   */
  default Map<String, Object> settings() {
    return Records.toMap(this);
  }

  /**
   * Returns the rule with the given {@link #name} and {@link #settings}. The learning rate is
   * required. Any other setting that is missing takes its default, so a rule that was saved before
   * a setting existed still opens.
   *
   * @throws IllegalArgumentException if the name or a setting is unknown, or a value is not valid
   */
  static Rule of(String name, Map<String, ?> settings) {
    List<String> names = all().stream().map(Rule::name).toList();
    boolean isCustom = settings != null && settings.containsKey(CustomRule.FORMULA);
    if (!isCustom && (name == null || !names.contains(name))) {
      throw new IllegalArgumentException(
          "The rule is '%s'; it must be one of %s".formatted(name, names));
    }
    if (settings == null || !settings.containsKey("learningRate")) {
      throw new IllegalArgumentException(
          "The settings of %s are %s; they must include learningRate".formatted(name, settings));
    }
    return isCustom
        ? CustomRule.restore(name, settings)
        : all().get(names.indexOf(name)).withSettings(settings);
  }

  /**
   * Returns every built-in rule with its default settings, at a rate that suits a small network.
   */
  static List<Rule> all() {
    return Rules.all();
  }

  /**
   * Returns an element-wise rule of your own, which is fused and trains as a built-in one does.
   *
   * <pre>{@code
   * Rule signum = Rule.custom("signum", 1e-4, Map.of("beta", 0.9), e -> {
   *   Value m = e.state("m"), g = e.gradient();
   *   return e.learningRate().mul(e.store("m", g.add(e.setting("beta").mul(m.sub(g)))).sign());
   * });
   * }</pre>
   *
   * @param name for messages and checkpoints
   * @param settings the numbers that the formula reads by name, and that may change between steps
   * @param formula runs once, in this call, to record the operations. It stores each state's new
   *     value, and returns what to subtract from the weight
   * @throws IllegalArgumentException if the formula has a mistake, or is too large
   */
  static CustomRule custom(
      String name,
      double learningRate,
      Map<String, ? extends Number> settings,
      Function<CustomRule.Element, Value> formula) {
    return CustomRule.record(name, learningRate, settings, formula);
  }

  /** Returns plain gradient descent. */
  static Sgd sgd(double learningRate) {
    return new Sgd(learningRate, 0, false);
  }

  /** Returns gradient descent with momentum 0.9. */
  static Momentum momentum(double learningRate) {
    return new Momentum(learningRate, 0, false, 0.9, 0, false);
  }

  /** Returns Nesterov's accelerated gradient with momentum 0.9. */
  static Nesterov nesterov(double learningRate) {
    return new Nesterov(learningRate, 0, false, 0.9, false);
  }

  /** Returns AdaGrad with ε 1e-10. */
  static AdaGrad adagrad(double learningRate) {
    return new AdaGrad(learningRate, 0, false, 1e-10, false, 0, 0, false);
  }

  /** Returns RMSProp with ρ 0.99 and ε 1e-8. */
  static RmsProp rmsprop(double learningRate) {
    return new RmsProp(learningRate, 0, false, 0.99, 1e-8, false, false, 0);
  }

  /** Returns Adadelta with λ 1, ρ 0.9 and ε 1e-6. */
  static Adadelta adadelta() {
    return new Adadelta(1, 0, false, 0.9, 1e-6);
  }

  /** Returns Adam with β 0.9 and 0.999, and ε 1e-8. */
  static Adam adam(double learningRate) {
    return new Adam(learningRate, 0, false, 0.9, 0.999, 1e-8, false, true, false);
  }

  /** Returns AdamW with Adam's defaults and weight decay 0.01. */
  static AdamW adamW(double learningRate) {
    return new AdamW(learningRate, 0.01, false, 0.9, 0.999, 1e-8, false, true, false, false);
  }

  /** Returns Adamax with Adam's defaults. */
  static Adamax adamax(double learningRate) {
    return new Adamax(learningRate, 0, false, 0.9, 0.999, 1e-8);
  }

  /** Returns NAdam with Adam's defaults and momentum decay 0.004. */
  static NAdam nadam(double learningRate) {
    return new NAdam(learningRate, 0, false, 0.9, 0.999, 1e-8, false, 0.004, false);
  }

  /** Returns RAdam with Adam's defaults. */
  static RAdam radam(double learningRate) {
    return new RAdam(learningRate, 0, false, 0.9, 0.999, 1e-8, false, false);
  }

  /** Returns averaged SGD with k 1e-4 and α 0.75, which averages from step 1,000,000 on. */
  static Asgd asgd(double learningRate) {
    return new Asgd(learningRate, 0, false, 1e-4, 0.75, 1e6);
  }

  /** Returns Rprop with the factors 0.5 and 1.2, and steps from 1e-6 to 50. */
  static Rprop rprop(double learningRate) {
    return new Rprop(learningRate, 0, false, 0.5, 1.2, 1e-6, 50);
  }

  /** Returns AdEMAMix with Adam's defaults, β₃ 0.9999 and α 5. */
  static AdEMAMix ademamix(double learningRate) {
    return new AdEMAMix(learningRate, 0, false, 0.9, 0.999, 0.9999, 5, 1e-8, false);
  }

  /** Returns schedule-free AdamW with Adam's defaults. */
  static ScheduleFreeAdamW scheduleFreeAdamW(double learningRate) {
    return new ScheduleFreeAdamW(learningRate, 0, false, 0.9, 0.999, 1e-8);
  }

  /** Returns Lion with β 0.9 and 0.99. */
  static Lion lion(double learningRate) {
    return new Lion(learningRate, 0, false, 0.9, 0.99, false);
  }

  /** Returns LAMB with β 0.9 and 0.999, ε 1e-6 and weight decay 0.01. */
  static Lamb lamb(double learningRate) {
    return new Lamb(learningRate, 0.01, false, 0.9, 0.999, 1e-6);
  }

  /** Returns Muon with Nesterov momentum 0.95, 5 Newton-Schulz steps and weight decay 0.1. */
  static Muon muon(double learningRate) {
    Muon.NewtonSchulz iteration = new Muon.NewtonSchulz(3.4445, -4.7750, 2.0315, 5, List.of());
    return new Muon(
        learningRate,
        0.1,
        false,
        0.95,
        true,
        1e-7,
        iteration,
        Muon.RateAdjustment.ORIGINAL,
        Muon.Reshape.AUTOMATIC,
        List.of(),
        false,
        0.95,
        false);
  }

  /** Returns Adafactor with decay rate 0.8, ε 2⁻²³, minimum scale 1e-3 and clip threshold 1. */
  static Adafactor adafactor(double learningRate) {
    return new Adafactor(learningRate, 0, false, 0.8, 0x1p-23, 1e-3, 1, false, false);
  }
}
