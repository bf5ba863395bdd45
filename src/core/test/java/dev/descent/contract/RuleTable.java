package dev.descent.contract;

import dev.descent.Muon;
import dev.descent.Rule;
import dev.descent.internal.rules.Rules;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The rules and settings that every generic test runs. Rows are derived from {@link Rule#all}, so a
 * new rule or setting is tested without a change here.
 */
public final class RuleTable {
  /** A rule with a name, which is also that of its recorded trajectory if it has one. */
  public record Row(String name, Rule rule) {
    @Override
    public String toString() {
      return name;
    }
  }

  private RuleTable() {}

  /**
   * Returns the recorded rows, and one more for each rule and each setting that they miss. The last
   * is a user's rule.
   */
  public static List<Row> rows() {
    List<Row> rows = new ArrayList<>();
    for (Rule defaults : Rule.all()) {
      List<Row> own = new ArrayList<>(recorded());
      own.removeIf(row -> row.rule().getClass() != defaults.getClass());
      if (own.isEmpty()) {
        own.add(new Row(defaults.name().toLowerCase(Locale.ROOT), defaults));
      }
      Row plain = own.getFirst();
      for (String setting : defaults.settings().keySet()) {
        if (!isCovered(plain.rule(), setting)) {
          own.add(new Row(plain.name() + "-" + setting, changed(plain.rule(), setting)));
        }
      }
      rows.addAll(own);
    }
    rows.add(new Row("custom", CustomRules.adaBelief(0.02).withWeightDecay(0.1)));
    return rows;
  }

  /** Returns the rows that the scripts in test/python have recorded, each rule's defaults first. */
  static List<Row> recorded() {
    return List.of(
        new Row("sgd", Rule.sgd(0.05)),
        new Row("sgd-decay-maximize", Rule.sgd(0.05).withWeightDecay(0.1).withMaximize()),
        new Row("momentum", Rule.momentum(0.05)),
        new Row("momentum-dampened", Rule.momentum(0.05).withMomentum(0.8).withDampening(0.3)),
        new Row("momentum-in-velocity", Rule.momentum(0.05).withLearningRateInVelocity()),
        new Row("nesterov", Rule.nesterov(0.05)),
        new Row("nesterov-decay", Rule.nesterov(0.05).withMomentum(0.7).withWeightDecay(0.1)),
        new Row("nesterov-in-velocity", Rule.nesterov(0.05).withLearningRateInVelocity()),
        new Row("adagrad", Rule.adagrad(0.05)),
        new Row(
            "adagrad-options",
            Rule.adagrad(0.05)
                .withInitialAccumulator(0.1)
                .withLearningRateDecay(0.02)
                .withEpsilon(0.01)),
        new Row("adagrad-inside", Rule.adagrad(0.05).withEpsilon(0.01).withEpsilonInsideRoot()),
        new Row("rmsprop", Rule.rmsprop(0.01)),
        new Row("rmsprop-centered", Rule.rmsprop(0.01).withCentering()),
        new Row("rmsprop-momentum", Rule.rmsprop(0.01).withMomentum(0.5).withRho(0.9)),
        new Row("rmsprop-both", Rule.rmsprop(0.01).withCentering().withMomentum(0.5)),
        new Row("rmsprop-inside", Rule.rmsprop(0.01).withEpsilon(0.01).withEpsilonInsideRoot()),
        new Row("adadelta", Rule.adadelta()),
        new Row(
            "adadelta-options",
            Rule.adadelta().withLearningRate(0.5).withRho(0.8).withEpsilon(1e-3)),
        new Row("adam", Rule.adam(0.02)),
        new Row(
            "adam-options",
            Rule.adam(0.02).withBetas(0.8, 0.9).withEpsilon(0.01).withWeightDecay(0.1)),
        new Row("adam-amsgrad", Rule.adam(0.02).withBetas(0.9, 0.8).withAmsGrad()),
        new Row("adam-inside", Rule.adam(0.02).withEpsilon(0.01).withEpsilonInsideRoot()),
        new Row("adam-uncorrected", Rule.adam(0.02).withoutBiasCorrection()),
        new Row("adamw", Rule.adamW(0.02)),
        new Row("adamw-maximize", Rule.adamW(0.02).withWeightDecay(0.3).withMaximize()),
        new Row("adamw-cautious", Rule.adamW(0.02).withWeightDecay(0.3).withCautiousDecay()),
        new Row("adamax", Rule.adamax(0.02)),
        new Row(
            "adamax-options",
            Rule.adamax(0.02).withBetas(0.8, 0.9).withEpsilon(0.01).withWeightDecay(0.1)),
        new Row("nadam", Rule.nadam(0.02)),
        new Row("nadam-decay", Rule.nadam(0.02).withBetas(0.8, 0.9).withWeightDecay(0.1)),
        new Row(
            "nadam-decoupled",
            Rule.nadam(0.02)
                .withMomentumDecay(0.5)
                .withEpsilon(0.01)
                .withWeightDecay(0.1)
                .withDecoupledWeightDecay()),
        new Row("radam", Rule.radam(0.02)),
        new Row("radam-decay", Rule.radam(0.02).withBetas(0.8, 0.9).withWeightDecay(0.1)),
        new Row(
            "radam-decoupled",
            Rule.radam(0.02).withEpsilon(0.01).withWeightDecay(0.1).withDecoupledWeightDecay()),
        new Row("asgd", Rule.asgd(0.05)),
        new Row(
            "asgd-options",
            Rule.asgd(0.05)
                .withDecay(0.3)
                .withPower(0.6)
                .withAveragingStart(5)
                .withWeightDecay(0.1)),
        new Row("rprop", Rule.rprop(0.02)),
        new Row(
            "rprop-options",
            Rule.rprop(0.02).withFactors(0.7, 1.5).withStepLimits(0.01, 0.04).withWeightDecay(0.1)),
        new Row("ademamix", Rule.ademamix(0.02)),
        new Row(
            "ademamix-options",
            Rule.ademamix(0.02)
                .withBetas(0.8, 0.9)
                .withBeta3(0.95)
                .withAlpha(2)
                .withEpsilon(0.01)
                .withWeightDecay(0.1)),
        new Row("schedule-free", Rule.scheduleFreeAdamW(0.02)),
        new Row(
            "schedule-free-options",
            Rule.scheduleFreeAdamW(0.02)
                .withBetas(0.8, 0.9)
                .withEpsilon(0.01)
                .withWeightDecay(0.1)),
        new Row("lion", Rule.lion(0.01)),
        new Row("lion-options", Rule.lion(0.01).withBetas(0.5, 0.8).withWeightDecay(0.1)),
        new Row("lamb", Rule.lamb(0.02)),
        new Row(
            "lamb-options",
            Rule.lamb(0.02).withBetas(0.8, 0.9).withEpsilon(0.01).withWeightDecay(0.2)),
        new Row("muon", Rule.muon(0.02)),
        new Row(
            "muon-plain",
            Rule.muon(0.02)
                .withoutNesterov()
                .withRateAdjustment(Muon.RateAdjustment.MATCH_RMS_ADAMW)),
        new Row(
            "muon-iteration",
            Rule.muon(0.02).withNewtonSchulzCoefficients(1.5, -0.5, 0).withNewtonSchulzSteps(3)),
        new Row("muon-options", Rule.muon(0.02).withMomentum(0.5).withEpsilon(200)),
        new Row("muon-large-runs", Rule.muon(0.02).withPolarExpress().withNorMuon().withBeta2(0.2)),
        new Row("muon-split", Rule.muon(0.02).withSplit(1)),
        new Row("adafactor", Rule.adafactor(0.02)),
        new Row(
            "adafactor-options",
            Rule.adafactor(0.2)
                .withDecayRate(0.5)
                .withEpsilon(0.9)
                .withMinimumScale(1.5)
                .withClipThreshold(0.9)
                .withWeightDecay(0.1)),
        new Row("adafactor-t5", Rule.adafactor(0.02).withT5Form().withEpsilon(0.01)));
  }

  private static boolean isCovered(Rule plain, String setting) {
    Stream<Rule> recorded = recorded().stream().map(Row::rule);
    return switch (setting) {
      case "learningRate", "maximize" ->
          true; // Tests change the rate, and no formula sees the sign.

      case "cautiousDecay" -> true; // No formula sees it. RuleContract tries it on every rule.

      case "reshape" -> true; // It changes nothing for a matrix. MuonContract has other shapes.

      case "rowWise" -> true; // It takes only sparse gradients, so SparseContract has it.
      case "weightDecay" ->
          recorded.anyMatch(rule -> rule.getClass() == plain.getClass() && rule.weightDecay() > 0);
      default -> {
        String formula = Rules.spec(plain).family();
        Object value = plain.settings().get(setting);
        yield recorded.anyMatch(
            rule ->
                Rules.spec(rule).family().equals(formula)
                    && !value.equals(rule.settings().get(setting)));
      }
    };
  }

  /** Gives a setting another value. RuleTableTest fails if that makes too small a difference. */
  private static Rule changed(Rule plain, String setting) {
    Map<String, Object> settings = new HashMap<>(plain.settings());
    Object other =
        switch (settings.get(setting)) {
          case Boolean on -> !on;
          case Double number -> number < 0.05 ? 0.1 : 0.8 * number;
          default ->
              throw new AssertionError("Record a row that changes " + setting + " of " + plain);
        };
    settings.put(setting, other);
    return Rule.of(plain.name(), settings);
  }
}
