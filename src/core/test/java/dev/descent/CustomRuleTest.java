package dev.descent;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.descent.RuleDescriptor.Decay;
import dev.descent.RuleDescriptor.State;
import dev.descent.contract.CustomRules;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Making a custom rule: its mistakes, its limits and its saved form. */
class CustomRuleTest {
  static Stream<Arguments> mistakes() {
    List<Value> leaked = new ArrayList<>();
    rule(
        e -> {
          leaked.add(e.gradient());
          return e.gradient();
        });
    return Stream.of(
        mistake(
            "setting 'bta' is unknown; the rule's own settings are [beta]", e -> e.setting("bta")),
        mistake("never stores the state 'm'", e -> e.state("m")),
        mistake(
            "stores 'n', but the states that it has read are [m]", e -> e.store("n", e.state("m"))),
        mistake("stores the state 'm' twice", e -> e.store("m", e.store("m", e.state("m")))),
        mistake("reads the state 'm' in two ways", e -> e.state("m").add(e.nonNegativeState("m"))),
        mistake("reads the state 'm' in two ways", e -> e.state("m").add(e.state("m", 1))),
        mistake(
            "[a, b, c, d]; a rule may have at most 3",
            e -> e.state("a").add(e.state("b")).add(e.state("c")).add(e.state("d"))),
        mistake("cannot be called 'average'", e -> e.state("average")),
        mistake("cannot be called 'mScale'", e -> e.state("mScale")),
        mistake("cannot be called 'a/b'", e -> e.state("a/b")),
        mistake("state 'v' is -1.0", e -> e.nonNegativeState("v", -1)),
        mistake("constant of the formula is NaN", e -> e.constant(Double.NaN)),
        mistake("returns null", _ -> null),
        mistake("from another rule", _ -> leaked.getFirst()),
        mistake("from another rule", e -> e.gradient().gt(leaked.getFirst())),
        mistake("from another rule", _ -> leaked.getFirst().abs()),
        mistake(
            "from another rule",
            e -> e.constant(rule(inner -> inner.gradient().add(e.weight())).learningRate())),
        mistake("too many operations", e -> repeat(Integer.MAX_VALUE, e.weight(), Value::sqrt)),
        refusal("rule's name is ' '", () -> Rule.custom(" ", 1, Map.of(), e -> e.weight())),
        refusal("learningRate is -1.0", () -> Rule.custom("x", -1, Map.of(), e -> e.weight())),
        refusal(
            "cannot be called 'weightDecay'",
            () -> Rule.custom("x", 1, Map.of("weightDecay", 1), e -> e.weight())),
        refusal("beta is NaN", () -> rule(e -> e.weight()).withSetting("beta", Double.NaN)),
        refusal(
            "'beta' is high; it must be a number",
            () -> rule(e -> e.weight()).withSetting("beta", "high")),
        refusal("beta], not [gamma]", () -> rule(e -> e.weight()).withSetting("gamma", 1)));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("mistakes")
  void aMistakeIsNamedWhenTheRuleIsMade(String message, Supplier<Rule> make) {
    assertThatIllegalArgumentException().isThrownBy(make::get).withMessageContaining(message);
  }

  @Test
  void eachLimitHoldsExactly() {
    assertLimit(
        180, "operations for each element", n -> rule(e -> repeat(n - 1, e.weight(), Value::neg)));
    assertLimit(
        16,
        "values that depend only on the settings and the step",
        n ->
            rule(
                e ->
                    IntStream.range(0, n)
                        .mapToObj(i -> e.step().add(i))
                        .reduce(e.weight(), Value::add)));
    assertLimit(
        16,
        "settings",
        n -> {
          Map<String, Integer> settings =
              IntStream.range(0, n).boxed().collect(Collectors.toMap(i -> "s" + i, i -> i));
          return Rule.custom(
              "x",
              1,
              settings,
              e -> settings.keySet().stream().map(e::setting).reduce(Value::add).orElseThrow());
        });
    assertThatIllegalArgumentException()
        .isThrownBy(() -> rule(e -> repeat(100, e.step(), Value::log)))
        .withMessageContaining("operations for each step");
  }

  /**
   * Checkpoints hold a digest of this text, and DL4J's models the text, so it must never change.
   */
  @Test
  void theSavedFormIgnoresTheOrderOfStatementsAndUnusedValues() {
    CustomRule rule =
        rule(e -> e.store("m 1", e.state("m 1").mul(e.setting("beta")).add(e.gradient())).max(0.5));
    assertThat(
            rule(
                e -> {
                  var _ = e.weight().exp();
                  Value g = e.gradient();
                  Value beta = e.setting("beta");
                  e.store("m 1", e.state("m 1").mul(beta).add(g));
                  return e.state("m 1").mul(beta).add(g).max(0.5);
                }))
        .isEqualTo(rule);
    assertThat(rule.formula())
        .isEqualTo(
            "v0 = state m+1 signed 0.0; v1 = setting beta; v2 = mul v0 v1; v3 = gradient; v4 = add v2 v3;"
                + " v5 = constant 0.5; v6 = max v4 v5; store m+1 v4; return v6");
    assertThat(rule)
        .hasToString(
            "mine{learningRate=1.0, weightDecay=0.0, maximize=false, decoupledWeightDecay=false,"
                + " cautiousDecay=false, formula=a1c204f0057f5d37, beta=0.9}");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "return v0",
        "v0 = gradient",
        "v0 = add v0 v0; return v0",
        "v0 = gradient; v1 = add v0; return v1",
        "v0 = gradient; v1 = mantissa v0; return v1",
        "v0 = exit; return v0",
        "v0 = constant x; return v0",
        "v0 = state m; return v0",
        "v9 = weight; return v9"
      })
  void aDamagedFormulaIsRefused(String text) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Rule.of("mine", Map.of("learningRate", 1, "formula", text)))
        .withMessageContaining("damaged");
  }

  @Test
  void aSavedRuleNeedsEverySettingThatItsFormulaReads() {
    Map<String, Object> settings = new HashMap<>(CustomRules.yogi(1).settings());
    settings.remove("beta2");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Rule.of("yogi", settings))
        .withMessageContaining("'beta2'");
  }

  @Test
  void theDescriptorHasItsStatesAndDecay() {
    CustomRule yogi = CustomRules.yogi(1);
    assertThat(yogi.descriptor())
        .isEqualTo(
            new RuleDescriptor(
                List.of(new State("m", 1e-6), new State("v", 1e-6)),
                Decay.COUPLED,
                false,
                false,
                false,
                false,
                yogi.withDecoupledWeightDecay()));
  }

  private static void assertLimit(int most, String what, IntFunction<Rule> ofSize) {
    assertThat(ofSize.apply(most)).isNotNull();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> ofSize.apply(most + 1))
        .withMessageContaining("has %d %s", most + 1, what)
        .withMessageContaining("at most " + most);
  }

  private static Value repeat(int times, Value value, UnaryOperator<Value> operation) {
    for (int i = 0; i < times; i++) {
      value = operation.apply(value);
    }
    return value;
  }

  private static CustomRule rule(Function<CustomRule.Element, Value> formula) {
    return Rule.custom("mine", 1, Map.of("beta", 0.9), formula);
  }

  private static Arguments mistake(String message, Function<CustomRule.Element, Value> formula) {
    return refusal(message, () -> rule(formula));
  }

  private static Arguments refusal(String message, Supplier<Rule> make) {
    return Arguments.of(message, make);
  }
}
