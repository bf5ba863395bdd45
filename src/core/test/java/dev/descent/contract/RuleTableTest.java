package dev.descent.contract;

import static dev.descent.contract.Fixtures.gaussian;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.CustomRule;
import dev.descent.Rule;
import dev.descent.contract.RuleTable.Row;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** The table would notice a rule or an option that is ignored. */
class RuleTableTest {
  @Test
  void everyRuleHasOneRowInTheProductsTable() {
    assertThat(Rule.all().stream().<Class<?>>map(Rule::getClass))
        .containsExactlyInAnyOrderElementsOf(
            leaves(Rule.class).filter(type -> type != CustomRule.class).toList());
  }

  @Test
  void eachOptionThatARowSetsMovesTheWeightsFarBeyondTheTolerance() {
    Rule plain = null;
    for (Row row : RuleTable.rows()) {
      Rule rule = row.rule();
      plain = plain != null && plain.getClass() == rule.getClass() ? plain : rule;
      for (String ignored : rule.settings().keySet()) {
        Map<String, Object> settings = new HashMap<>(rule.settings());
        settings.put(ignored, plain.settings().get(ignored));
        Rule without = Rule.of(rule.name(), settings);
        if (!without.equals(rule)) {
          assertThat(distance(rule, without))
              .as("%s without %s", row, ignored)
              .isGreaterThan(3 * RuleContract.tolerance(row));
        }
      }
    }
  }

  @Test
  void aRuleSaysWhetherItsStepDependsOnTheWeight() {
    for (Row row : RuleTable.rows()) {
      Rule rule = row.rule().withWeightDecay(0);
      double[] moves = new double[2];
      for (int i = 0; i < 2; i++) {
        Specification specification = new Specification(rule, Fixtures.filled(6, 2 + i), 3);
        specification.step(gaussian(1, 6));
        moves[i] = specification.weights()[0] - (2 + i);
      }
      assertThat(rule.descriptor().readsWeight())
          .as(row.name())
          .isEqualTo(Math.abs(moves[0] - moves[1]) > 1e-12);
    }
  }

  private static double distance(Rule one, Rule other) {
    double[] a = run(one);
    double[] b = run(other);
    return IntStream.range(0, a.length)
        .mapToDouble(i -> Math.abs(a[i] - b[i]) / Math.max(1, Math.abs(a[i])))
        .max()
        .orElseThrow();
  }

  private static double[] run(Rule rule) {
    Specification specification = new Specification(rule, gaussian(0, 15 * 7), 7);
    for (int t = 1; t <= RuleContract.STEPS; t++) {
      specification.step(gaussian(t, 15 * 7));
      if (t == RuleContract.RATE_CHANGE) {
        specification.setLearningRate(rule.learningRate() / 4);
      }
    }
    return DoubleStream.concat(
            Arrays.stream(specification.weights()), Arrays.stream(specification.average()))
        .toArray();
  }

  private static Stream<Class<?>> leaves(Class<?> type) {
    return type.isSealed()
        ? Arrays.stream(type.getPermittedSubclasses()).flatMap(RuleTableTest::leaves)
        : Stream.of(type);
  }
}
