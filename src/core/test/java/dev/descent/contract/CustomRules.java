package dev.descent.contract;

import dev.descent.CustomRule;
import dev.descent.Rule;
import dev.descent.Value;
import java.util.Map;

/** Published rules, written as a user would write them, with optax's defaults. */
public final class CustomRules {
  private CustomRules() {}

  /** The textbook form, with no regard for speed. kernels/check counts its instructions. */
  public static CustomRule adamW(double rate) {
    Map<String, Double> settings = Map.of("beta1", 0.9, "beta2", 0.999, "epsilon", 1e-8);
    return Rule.custom(
            "adamw",
            rate,
            settings,
            e -> {
              Value g = e.gradient();
              Value m = e.store("m", mix(e.setting("beta1"), e.state("m"), g));
              Value v = e.store("v", mix(e.setting("beta2"), e.nonNegativeState("v"), g.square()));
              return adamStep(e, m, v);
            })
        .withDecoupledWeightDecay()
        .withWeightDecay(0.01);
  }

  /** Zhuang et al., 2020. */
  public static CustomRule adaBelief(double rate) {
    Map<String, Double> settings = Map.of("beta1", 0.9, "beta2", 0.999, "epsilon", 1e-16);
    return Rule.custom(
        "adabelief",
        rate,
        settings,
        e -> {
          Value g = e.gradient();
          Value m = e.store("m", mix(e.setting("beta1"), e.state("m"), g));
          Value s = mix(e.setting("beta2"), e.nonNegativeState("s"), g.sub(m).square());
          return adamStep(e, m, e.store("s", s.add(e.setting("epsilon"))));
        });
  }

  /** Zaheer et al., 2018. */
  public static CustomRule yogi(double rate) {
    Map<String, Double> settings = Map.of("beta1", 0.9, "beta2", 0.999, "epsilon", 1e-3);
    return Rule.custom(
        "yogi",
        rate,
        settings,
        e -> {
          Value m = e.store("m", mix(e.setting("beta1"), e.state("m", 1e-6), e.gradient()));
          Value v = e.nonNegativeState("v", 1e-6);
          Value square = e.gradient().square();
          Value move = e.constant(1).sub(e.setting("beta2")).mul(v.sub(square).sign()).mul(square);
          return adamStep(e, m, e.store("v", v.sub(move)));
        });
  }

  /** Taniguchi et al., 2024. Its first step only starts the second moment. */
  public static CustomRule adopt(double rate) {
    Map<String, Double> settings = Map.of("beta1", 0.9, "beta2", 0.9999, "epsilon", 1e-6);
    return Rule.custom(
        "adopt",
        rate,
        settings,
        e -> {
          Value g = e.gradient();
          Value v = e.nonNegativeState("v");
          Value limit = e.step().sub(1).pow(0.25);
          Value scaled = g.div(v.sqrt().max(e.setting("epsilon"))).clamp(limit.neg(), limit);
          e.store(
              "v", mix(e.step().eq(1).select(e.constant(0), e.setting("beta2")), v, g.square()));
          return e.learningRate().mul(e.store("m", mix(e.setting("beta1"), e.state("m"), scaled)));
        });
  }

  private static Value mix(Value beta, Value mean, Value x) {
    return beta.mul(mean).add(beta.neg().add(1).mul(x));
  }

  private static Value adamStep(CustomRule.Element e, Value m, Value v) {
    Value firstBias = e.constant(1).sub(e.setting("beta1").pow(e.step()));
    Value secondBias = e.constant(1).sub(e.setting("beta2").pow(e.step()));
    return e.learningRate()
        .mul(m.div(firstBias))
        .div(v.div(secondBias).sqrt().add(e.setting("epsilon")));
  }
}
