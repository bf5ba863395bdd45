package dev.descent;

import static dev.descent.contract.Fixtures.step;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.RuleDescriptor.Decay;
import dev.descent.RuleDescriptor.State;
import dev.descent.contract.RuleTable;
import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Defaults, and the refusal of settings that make no sense. */
class SettingsTest {
  static Stream<Arguments> invalid() {
    return Stream.of(
        refusal("learningRate is -1.0", () -> Rule.sgd(-1)),
        refusal("learningRate is NaN", () -> Rule.adam(1).withLearningRate(Double.NaN)),
        refusal("learningRate is 1.0E39", () -> Rule.lion(1e39)),
        refusal("weightDecay is -0.1", () -> Rule.adamW(1).withWeightDecay(-0.1)),
        refusal("momentum is 1.5", () -> Rule.nesterov(1).withMomentum(1.5)),
        refusal("momentum is -0.5", () -> Rule.rmsprop(1).withMomentum(-0.5)),
        refusal("dampening is 2.0", () -> Rule.momentum(1).withDampening(2)),
        refusal("rho is 1.1", () -> Rule.adadelta().withRho(1.1)),
        refusal("beta1 is 1.0", () -> Rule.adam(1).withBetas(1, 0.5)),
        refusal("beta2 is -0.1", () -> Rule.radam(1).withBetas(0.5, -0.1)),
        refusal("epsilon is -1.0", () -> Rule.adamax(1).withEpsilon(-1)),
        refusal("epsilon is 0.0", () -> Rule.muon(1).withEpsilon(0)),
        refusal("initialAccumulator is -1.0", () -> Rule.adagrad(1).withInitialAccumulator(-1)),
        refusal("learningRateDecay is -1.0", () -> Rule.adagrad(1).withLearningRateDecay(-1)),
        refusal("momentumDecay is -1.0", () -> Rule.nadam(1).withMomentumDecay(-1)),
        refusal("A size in split is 0", () -> Rule.muon(1).withSplit(4, 0)),
        refusal(
            "coefficients is 2", () -> Rule.muon(1).withNewtonSchulzCoefficients(new double[2])),
        refusal(
            "List of Integer",
            () -> Rule.of("Muon", Map.of("learningRate", 1, "split", List.of(1.5)))),
        refusal("clipThreshold is 0.0", () -> Rule.adafactor(1).withClipThreshold(0)),
        refusal("steps is 100", () -> Rule.muon(1).withNewtonSchulzSteps(100)),
        refusal(
            "'steps' is 2.5", () -> Rule.muon(1).withSetting("newtonSchulz", Map.of("steps", 2.5))),
        refusal(
            "'steps' is 4294967298",
            () -> Rule.muon(1).withSetting("newtonSchulz", Map.of("steps", (1L << 32) + 2))),
        refusal("'beta1' is null", () -> Rule.adam(1).withSetting("beta1", null)),
        refusal("rule is 'Adan'", () -> Rule.of("Adan", Map.of("learningRate", 1))),
        refusal("learningRate is -1.0", () -> Rule.of("Sgd", Map.of("learningRate", -1))),
        refusal("'learningRate' is fast", () -> Rule.of("Sgd", Map.of("learningRate", "fast"))),
        refusal(
            "'rateAdjustment' is NONE",
            () -> Rule.of("Muon", Map.of("learningRate", 1, "rateAdjustment", "NONE"))),
        refusal("initialScale is 0.0", () -> LossScaling.fixed(0)),
        refusal("growth is 0.5", () -> LossScaling.dynamic().withGrowth(0.5, 10)),
        refusal("backoff is 2.0", () -> LossScaling.dynamic().withBackoff(2)),
        refusal("steps is -1", () -> Schedule.cosine(-1, 0)),
        refusal("steps is 9223372036854775807", () -> Schedule.of(Long.MAX_VALUE, _ -> 1)),
        refusal("step 2 is -1.0", () -> Schedule.of(5, step -> 1.0 - step).factor(2)),
        refusal("threads is 0", () -> Device.cpu(0)),
        refusal("clipNorm is 0.0", () -> configure(b -> b.clipNorm(0))),
        refusal("clipValue is NaN", () -> configure(b -> b.clipValue(Double.NaN))),
        refusal("gradientScale is -1.0", () -> configure(b -> b.gradientScale(-1))),
        refusal("decay is 1.0", () -> configure(b -> b.averageWeights(1))));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("invalid")
  void theErrorNamesTheSettingItsValueAndWhatIsRight(String cause, Supplier<Object> make) {
    assertThatThrownBy(make::get)
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll(cause, "must be");
  }

  @Test
  void anOptionChangesACopyAndNothingElse() {
    Adam adam = Rule.adam(0.1);
    assertThat(adam.withBetas(0.5, 0.6).withAmsGrad())
        .hasToString(
            "Adam[learningRate=0.1, weightDecay=0.0, maximize=false, beta1=0.5, beta2=0.6,"
                + " epsilon=1.0E-8, epsilonInsideRoot=false, biasCorrection=true, amsGrad=true]");
    assertThat(adam).isEqualTo(Rule.adam(0.1));
  }

  @ParameterizedTest
  @MethodSource("dev.descent.contract.RuleTable#rows")
  void aRuleComesBackFromItsNameAndSettings(RuleTable.Row row) {
    assertThat(Rule.of(row.rule().name(), row.rule().settings())).isEqualTo(row.rule());
  }

  @Test
  void theSavedFormHoldsOnlyPlainValues() {
    assertThat(Rule.muon(0.5).name() + Rule.muon(0.5).settings())
        .isEqualTo(
            "Muon{learningRate=0.5, weightDecay=0.1, maximize=false, momentum=0.95, nesterov=true,"
                + " epsilon=1.0E-7, newtonSchulz={a=3.4445, b=-4.775, c=2.0315, steps=5,"
                + " firstSteps=[]}, rateAdjustment=ORIGINAL, reshape=AUTOMATIC, split=[],"
                + " norMuon=false, beta2=0.95, cautiousDecay=false}");
  }

  @Test
  void aSavedRuleThatLacksASettingTakesItsDefault() {
    assertThat(Rule.of("AdamW", Map.of("learningRate", 1))).isEqualTo(Rule.adamW(1));
    assertThat(Rule.of("Muon", Map.of("learningRate", 0.5, "newtonSchulz", Map.of("steps", 2))))
        .isEqualTo(Rule.muon(0.5).withNewtonSchulzSteps(2));
  }

  @Test
  void aSavedRuleNeedsItsRateAndNoUnknownSetting() {
    assertThatThrownBy(() -> Rule.of("Sgd", Map.of())).hasMessageContaining("learningRate");
    assertThatThrownBy(() -> Rule.of("Sgd", Map.of("learningRate", 1, "beta", 1)))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll("Sgd has the settings", "beta");
  }

  @Test
  void theDescriptorFollowsTheSettings() {
    assertThat(Rule.rmsprop(1).withMomentum(0.5).descriptor())
        .isEqualTo(
            new RuleDescriptor(
                List.of(new State("cache", 0), new State("velocity", 0)),
                Decay.COUPLED,
                false,
                false,
                false,
                false,
                null));
    assertThat(Rule.adagrad(1).withInitialAccumulator(0.1).descriptor().states())
        .containsExactly(new State("cache", 0.1));
    assertThat(Rule.radam(1).withDecoupledWeightDecay().descriptor().decay())
        .isEqualTo(Decay.DECOUPLED);
    assertThat(Rule.lamb(1).descriptor().decay()).isEqualTo(Decay.IN_FORMULA);
    assertThat(Rule.lamb(1).descriptor().needsWholeTensor()).isTrue();
    assertThat(Rule.all())
        .filteredOn(rule -> rule.descriptor().hasFactoredState())
        .extracting(Rule::name)
        .containsExactly("Adafactor");
  }

  @Test
  void theDecoupledFormTakesTheSameSteps() {
    assertThat(
            Stream.of(
                    Rule.sgd(1).withWeightDecay(1),
                    Rule.lion(1),
                    Rule.adam(1).withAmsGrad(),
                    Rule.nadam(1),
                    Rule.radam(1),
                    Rule.adam(1).withWeightDecay(1),
                    Rule.radam(1).withWeightDecay(1),
                    Rule.momentum(1))
                .map(rule -> rule.descriptor().decoupledForm()))
        .containsExactly(
            Rule.sgd(1).withWeightDecay(1),
            Rule.lion(1),
            Rule.adamW(1).withAmsGrad().withWeightDecay(0),
            Rule.nadam(1).withDecoupledWeightDecay(),
            Rule.radam(1).withDecoupledWeightDecay(),
            null,
            null,
            null);
  }

  @Test
  void oneSettingChangesByItsNameAndTheOthersStay() {
    Muon muon = Rule.muon(0.02).withWeightDecay(0).withPolarExpress();
    Rule running = muon;
    assertThat(running.withSetting("momentum", 0.85)).isEqualTo(muon.withMomentum(0.85));
    assertThat(running.withMaximize().withSetting("maximize", false)).isEqualTo(muon);
    assertThatThrownBy(() -> running.withSetting("mu", 0.85))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll("Muon has the settings", "momentum", "[mu]");
  }

  @Test
  void aWholeNumberMayBeOfAnyType() {
    for (Number three : List.<Number>of(3, 3L, 3.0, BigDecimal.valueOf(3))) {
      Map<String, ?> settings =
          Map.of(
              "learningRate",
              three,
              "newtonSchulz",
              Map.of("steps", three),
              "split",
              List.of(three));
      assertThat(Rule.of("Muon", settings))
          .isEqualTo(Rule.muon(3).withNewtonSchulzSteps(3).withSplit(3));
    }
  }

  /** The compiler then warns a program that would break when a setting is added. */
  @Test
  void everyRulesConstructorIsDeprecated() {
    assertThat(Rule.all())
        .flatExtracting(rule -> List.of(rule.getClass().getConstructors()))
        .isNotEmpty()
        .allMatch(constructor -> constructor.isAnnotationPresent(Deprecated.class));
  }

  @Test
  void schedulesHaveTheirShapesAndThenHold() {
    assertFactors(Schedule.warmup(4), 0.25, 0.5, 0.75, 1, 1, 1, 1);
    assertFactors(Schedule.linear(4, 0.2), 1, 0.8, 0.6, 0.4, 0.2, 0.2);
    assertFactors(Schedule.cosine(3, 0.2), 1, 0.8, 0.4, 0.2, 0.2);
    assertFactors(Schedule.step(5, 2, 0.5), 1, 1, 0.5, 0.5, 0.25, 0.25, 0.25);
    assertFactors(Schedule.exponential(3, 0.5), 1, 0.5, 0.25, 0.125, 0.125);
    assertFactors(Schedule.warmupStableDecay(2, 2, 2, 0), 0.5, 1, 1, 1, 1, 0.5, 0, 0);
    assertFactors(Schedule.warmupStableDecay(2, 2, 0, 0), 0.5, 1, 1, 1, 1, 1);
    assertFactors(Schedule.cosine(0, 0.1).withWarmup(4), 0.25, 0.5, 0.75, 1, 1, 1);
    assertFactors(Schedule.of(1, step -> 4 - 3.0 * step).withWarmup(2), 2, 4, 4, 1, 1);
  }

  private static void assertFactors(Schedule schedule, double... expected) {
    assertThat(IntStream.range(0, expected.length).mapToDouble(schedule::factor).toArray())
        .containsExactly(expected, within(1e-15));
  }

  private static Arguments refusal(String cause, Supplier<Object> make) {
    return Arguments.of(cause, make);
  }

  private static Object configure(UnaryOperator<Optimizer.Builder> setting) {
    try (Device device = Device.cpu(1)) {
      return setting.apply(Optimizer.builder(device));
    }
  }
}
