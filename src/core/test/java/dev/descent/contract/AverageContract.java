package dev.descent.contract;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.step;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The average of the weights at decays near 1, and without the bias of its start. */
abstract class AverageContract extends Contract {
  /** Each step's share of the move is less than half of fp32's spacing at 1. */
  @ParameterizedTest
  @CsvSource({"0.99999,1.005", "0.999999,1.005", "0.999999,0.995", "0.999999,-1.005"})
  void followsASmallMove(double decay, float target) {
    float start = Math.signum(target);
    Parameter parameter = vector("w", Fixtures.filled(1024, start));
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).averageWeights(decay).build();
    optimizer.step();
    assertThat(Fixtures.state(optimizer, "w", "average")).containsOnly(start);
    parameter.weight().copyFrom(Fixtures.filled(1024, target));
    for (int t = 0; t < 500; t++) {
      optimizer.step();
    }
    double moved = Fixtures.mean(Fixtures.state(optimizer, "w", "average")) - start;
    assertThat(moved / (target - start) / (1 - Math.pow(decay, 500))).isCloseTo(1, within(0.02));
  }

  @Test
  void withoutItsBiasTheStartHasNoShare() {
    Parameter parameter = vector("w", 100);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).averageWeightsDebiased(0.9).build();
    double sum = 0;
    for (int t = 1; t <= 5; t++) {
      step(optimizer, parameter, t == 1 ? 99 : -1);
      sum = 0.9 * sum + 0.1 * t;
      assertThat((double) Fixtures.state(optimizer, "w", "average")[0])
          .isCloseTo(sum / (1 - Math.pow(0.9, t)), within(1e-5));
    }
  }
}
