package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.contract.Fixtures.widen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.CheckpointException;
import dev.descent.CustomRule;
import dev.descent.DType;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Value;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BinaryOperator;
import java.util.function.DoubleBinaryOperator;
import java.util.function.Function;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** A user's own rule. The other contracts run one too, as a row of {@link RuleTable}. */
abstract class CustomRuleContract extends Contract {
  static Stream<CustomRule> published() {
    return Stream.of(CustomRules.adaBelief(0.02), CustomRules.adopt(0.02), CustomRules.yogi(0.02));
  }

  @ParameterizedTest
  @MethodSource("published")
  void followsOptax(CustomRule rule) {
    Parameter parameter = vector("w", Recording.floats("start"));
    Optimizer optimizer = builderOf(rule, parameter).build();
    for (int t = 1; t <= RuleContract.STEPS; t++) {
      step(optimizer, parameter, Recording.floats("gradient@" + t));
      if (t == 1 || t == 10 || t == RuleContract.STEPS) {
        assertClose(
            weights(parameter),
            widen(Recording.floats(rule.name() + "@" + t)),
            RuleContract.TOLERANCE);
      }
      if (t == RuleContract.RATE_CHANGE) {
        optimizer.setLearningRate(0, rule.learningRate() / 4);
      }
    }
  }

  /** The two round in another order, and a last bit that differs can tip a narrower rounding. */
  @ParameterizedTest
  @CsvSource({"F32, FULL, 1e-6", "F32, COMPACT, 2e-3", "BF16, BF16, 8e-3", "F16, FULL, 1e-3"})
  void adamWFollowsTheBuiltInOneThroughTheStages(DType type, Storage storage, double tolerance) {
    List<float[]> results = new ArrayList<>();
    for (Rule rule :
        List.of(
            Rule.adamW(0.05).withCautiousDecay(), CustomRules.adamW(0.05).withCautiousDecay())) {
      Parameter parameter = parameter(device, "w", type, gaussian(0, 4099));
      Optimizer optimizer =
          builderOf(rule.withWeightDecay(0.5), parameter)
              .storage(storage)
              .clipNorm(20)
              .schedule(Schedule.warmup(3))
              .averageWeights(0.5)
              .build();
      for (int t = 1; t <= 5; t++) {
        step(optimizer, parameter, gaussian(t, 4099));
        optimizer.setSetting(0, "beta1", 0.5);
      }
      optimizer.swapInAverage();
      results.add(weights(parameter));
    }
    assertClose(results.get(1), widen(results.get(0)), tolerance);
  }

  static IntStream seeds() {
    return IntStream.range(0, 30);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aRandomFormulaGivesTheValuesOfPlainArithmetic(int seed) {
    RandomFormula formula = new RandomFormula(seed);
    float[] start = gaussian(seed, 19);
    Parameter parameter = vector("w", start);
    Optimizer optimizer = builderOf(formula.rule(), parameter).build();
    List<Map<String, Double>> elements =
        IntStream.range(0, 19)
            .<Map<String, Double>>mapToObj(i -> new HashMap<>(Map.of("w", (double) start[i])))
            .toList();
    for (int t = 1; t <= 3; t++) {
      float[] gradient = gaussian(seed + 100 * t, 19);
      gradient[t] = 0;
      step(optimizer, parameter, gradient);
      for (int i = 0; i < gradient.length; i++) {
        formula.step(elements.get(i), gradient[i], t);
      }
    }
    for (String name : elements.getFirst().keySet()) {
      float[] actual = name.equals("w") ? weights(parameter) : Fixtures.state(optimizer, "w", name);
      assertClose(actual, elements.stream().mapToDouble(element -> element.get(name)).toArray(), 0);
    }
  }

  static Stream<Arguments> functions() {
    return Stream.of(
        function(
            "exp",
            (a, _) -> a.exp(),
            (a, _) -> Math.exp(a),
            2e-7,
            -1e30,
            -104,
            -87,
            -1e-9,
            0,
            0.3465,
            0.3466,
            1,
            88.7,
            89,
            1e30),
        function(
            "log",
            (a, _) -> a.log(),
            (a, _) -> Math.log(a),
            3e-7,
            -1,
            0,
            1e-45,
            1e-39,
            1e-3,
            0.999,
            1,
            1.4142,
            1.4143,
            3e38),
        function("pow", Value::pow, Math::pow, 1e-5, -3, -2, -0.5, 0, 0.25, 0.999, 1, 7, 1e7 + 1),
        function("div", Value::div, (a, b) -> a / b, 1e-7, -1e30, -3, 0, 1e-40, 0.5),
        function(
            "min",
            (a, b) -> a.sqrt().min(b.sqrt()),
            (a, b) -> Math.min(Math.sqrt(a), Math.sqrt(b)),
            0,
            -1,
            1,
            4),
        function(
            "max", (a, _) -> a.sqrt().max(1.5), (a, _) -> Math.max(Math.sqrt(a), 1.5), 0, -1, 1, 4),
        function(
            "sign", (a, _) -> a.log().sign(), (a, _) -> Math.signum(Math.log(a)), 0, -1, 0, 1, 2));
  }

  /** Every pair of the inputs, as elements and as settings. The latter are rounded only once. */
  @ParameterizedTest(name = "{0}")
  @MethodSource("functions")
  void aFunctionAgreesWithJavasOrIsReported(
      String name,
      BinaryOperator<Value> recorded,
      DoubleBinaryOperator plain,
      double tolerance,
      double[] inputs) {
    Rule rule =
        Rule.custom(
            name,
            1,
            Map.of("a", 0, "b", 0),
            e -> {
              e.state("result");
              Value ofElement = recorded.apply(e.weight(), e.gradient());
              e.store(
                  "result",
                  e.learningRate()
                      .select(recorded.apply(e.setting("a"), e.setting("b")), ofElement));
              return e.constant(0);
            });
    Parameter parameter = vector("w", 0);
    Optimizer optimizer = builderOf(rule, parameter).build();
    for (double a : inputs) {
      for (double b : name.equals("exp") || name.equals("log") ? new double[1] : inputs) {
        for (int rate = 0; rate <= 1; rate++) {
          float expected =
              (float)
                  (rate == 1
                      ? plain.applyAsDouble(a, b)
                      : plain.applyAsDouble((float) a, (float) b));
          optimizer.setRule(0, rule.withSettings(Map.of("learningRate", rate, "a", a, "b", b)));
          parameter.weight().copyFrom(new float[] {(float) a});
          assertThat(isReported(optimizer, parameter, (float) b))
              .as("%s, %s at rate %d", a, b, rate)
              .isEqualTo(!Float.isFinite(expected));
          if (Float.isFinite(expected)) {
            double error = rate == 1 ? 0 : tolerance * Math.abs(expected);
            assertThat((double) Fixtures.state(optimizer, "w", "result")[0])
                .as("%s, %s at rate %d", a, b, rate)
                .isCloseTo(expected, within(error + Float.MIN_NORMAL));
          }
        }
      }
    }
  }

  /** In fp32, 1 − β would be off by 1%, and the two step counts would be equal. */
  @Test
  void whatDependsOnNoElementIsComputedInDouble() {
    Rule rule =
        Rule.custom(
            "precise",
            1,
            Map.of("beta", 0.999_999),
            e -> {
              Value bias = e.constant(1).sub(e.setting("beta").pow(e.step().sub(0x1p30)));
              return e.step().eq(0x1p30 + 1).select(e.gradient().div(bias), e.gradient());
            });
    Parameter parameter = vector("w", 0);
    Optimizer optimizer = builderOf(rule, parameter).build();
    optimizer.setStepCount("w", 1L << 30);
    step(optimizer, parameter, 1);
    step(optimizer, parameter, 1);
    assertThat(weights(parameter)).containsExactly(-1_000_001);
  }

  @ParameterizedTest
  @CsvSource({"FULL", "BF16", "COMPACT"})
  void aNegativeValueInANonNegativeStateIsReportedAndNotStored(Storage storage) {
    Rule rule =
        Rule.custom(
            "sum", 1, Map.of(), e -> e.store("v", e.nonNegativeState("v", 2).mul(e.gradient())));
    Parameter parameter = vector("w", new float[4096]);
    Optimizer optimizer = builderOf(rule, parameter).storage(storage).build();
    float[] gradient = Fixtures.filled(4096, 2);
    System.arraycopy(new float[] {-1, -0f, 1e-39f}, 0, gradient, 0, 3);
    assertThat(isReported(optimizer, parameter, gradient)).isTrue();
    assertThat(Fixtures.state(optimizer, "w", "v")).startsWith(2, 0, 0, 4);
    assertThat(weights(parameter)).startsWith(0, 0, -2 * 1e-39f, -4);
    Arrays.fill(gradient, 0, 2048, 1e-40f);
    Arrays.fill(gradient, 2048, 4096, -0f);
    assertThat(isReported(optimizer, parameter, gradient)).isFalse();
    assertThat(Fixtures.state(optimizer, "w", "v")).isEqualTo(new float[4096]);
  }

  /** The formula itself would hide each of these. */
  @Test
  void theGuardSeesAGradientThatIsNotFiniteOrOverflowsWithItsDecay() {
    Rule rule = Rule.custom("sign", 1, Map.of(), e -> e.gradient().gt(0)).withWeightDecay(4);
    Parameter parameter = vector("w", 0, 0, 1e38f, 0);
    Optimizer optimizer = builderOf(rule, parameter).build();
    assertThat(isReported(optimizer, parameter, 0, 0, 1, 0)).isTrue();
    assertThat(isReported(optimizer, parameter, Float.NaN, Float.POSITIVE_INFINITY, 0, 1)).isTrue();
    assertThat(weights(parameter)).containsExactly(0, 0, 1e38f, -1);
  }

  /** Without the floor, such a second moment would be subnormal, and so never stored. */
  @Test
  void squareRaisesTinyValuesAsTheBuiltInRulesDoButKeepsZero() {
    Parameter parameter = vector("w", new float[5]);
    Rule squares =
        Rule.custom(
            "squares",
            1,
            Map.of(),
            e -> e.store("v", e.nonNegativeState("v").add(e.gradient().square().mul(0x1p-10))));
    Optimizer optimizer = builderOf(squares, parameter).build();
    step(optimizer, parameter, 0, -1e-42f, 1e-20f, -0x1p-56f, 0x1p-55f);
    assertThat(Fixtures.state(optimizer, "w", "v"))
        .containsExactly(0, 0x1p-122f, 0x1p-122f, 0x1p-122f, 0x1p-120f);
  }

  /** PyTorch's rules are written with pow(2) and pow(-0.5). As series, these would be too long. */
  @Test
  void thePowersThatPyTorchComputesExactlyAreExact() {
    Rule rule =
        Rule.custom(
            "powers",
            1,
            Map.of(),
            e ->
                DoubleStream.of(-2, -1, -0.5, 0.5, 1, 2, 3)
                    .mapToObj(e.gradient()::pow)
                    .reduce(e.step().add(2).pow(2).eq(9), Value::add));
    Parameter parameter = vector("w", 0);
    step(builderOf(rule, parameter).build(), parameter, 4);
    assertThat(weights(parameter)).containsExactly(-(1 + 0.0625f + 0.25f + 0.5f + 2 + 4 + 16 + 64));
  }

  /** A checkpoint restores a changed setting by comparing it with the one that was built. */
  @Test
  void setRuleRefusesOtherNamesOfSettings() {
    Function<Map<String, Integer>, Rule> with =
        settings -> Rule.custom("mine", 1, settings, CustomRule.Element::gradient);
    Optimizer optimizer = builderOf(with.apply(Map.of("a", 1)), vector("w", 1)).build();
    for (Map<String, Integer> other : List.of(Map.of("a", 1, "b", 2), Map.<String, Integer>of())) {
      assertThatThrownBy(() -> optimizer.setRule(0, with.apply(other)))
          .isInstanceOf(IllegalArgumentException.class)
          .hasMessageContaining("it was built with the settings [");
    }
  }

  @Test
  void namesStayText(@TempDir Path folder) {
    String odd = "β; }\n.entry \"x\" %s $1 \\ // + ";
    Rule rule =
        Rule.custom(
            odd, 1, Map.of(odd, 3), e -> e.store("; %s\n", e.state("; %s\n").add(e.setting(odd))));
    Parameter parameter = vector("w", 0);
    Optimizer optimizer = builderOf(rule, parameter).build();
    optimizer.setSetting(0, odd, 2);
    optimizer.step();
    optimizer.save(folder.resolve("run"));
    Optimizer resumed = builderOf(Rule.of(rule.name(), rule.settings()), parameter).build();
    resumed.load(folder.resolve("run"));
    resumed.step();
    assertThat(weights(parameter)).containsExactly(-6);
  }

  @Test
  void anotherFormulaUnderTheSameNameIsRefused(@TempDir Path folder) {
    Function<Double, Rule> decayingBy =
        factor ->
            Rule.custom("mine", 1, Map.of(), e -> e.store("m", e.state("m").mul(factor).add(1)));
    Optimizer saved = builderOf(decayingBy.apply(0.9), vector("w", 1)).build();
    saved.step();
    saved.save(folder.resolve("run"));
    Optimizer other = builderOf(decayingBy.apply(0.8), vector("w", 2)).build();
    Map<String, String> before = snapshot(other);
    assertThatThrownBy(() -> other.load(folder.resolve("run")))
        .isInstanceOf(CheckpointException.class)
        .hasMessageContaining("mine with the formula");
    assertThatThrownBy(() -> other.setRule(0, decayingBy.apply(0.9)))
        .hasMessageContaining("it was built with another formula");
    assertThat(snapshot(other)).isEqualTo(before);
  }

  @Test
  void sparseRowsAreRefusedByName() {
    Parameter table =
        Parameter.sparse(
            "table",
            device.allocate(DType.F32, 2, 2),
            device.allocate(DType.I32, 1),
            device.allocate(DType.F32, 1, 2));
    assertThatThrownBy(builderOf(CustomRules.yogi(1), table)::build)
        .hasMessageContainingAll("'table'", "sparse rows", "not yogi");
  }

  private static Arguments function(
      String name,
      BinaryOperator<Value> recorded,
      DoubleBinaryOperator plain,
      double tolerance,
      double... inputs) {
    return Arguments.of(name, recorded, plain, tolerance, inputs);
  }

  private static boolean isReported(Optimizer optimizer, Parameter parameter, float... gradient) {
    try {
      step(optimizer, parameter, gradient);
      optimizer.synchronize();
      return false;
    } catch (NonFiniteException e) {
      return true;
    }
  }
}
