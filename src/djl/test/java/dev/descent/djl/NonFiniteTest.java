package dev.descent.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.Shape;
import dev.descent.NonFiniteException;
import dev.descent.Rule;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** One bad batch fails one step, although DJL's trainer stops at the first exception. */
class NonFiniteTest {
  private static final String[] NAMES =
      IntStream.range(0, 20).mapToObj(i -> "w" + i).toArray(String[]::new);

  private final DescentOptimizer sgd = DescentOptimizer.of(Rule.sgd(0.5));

  private Bowl twentyOnes(Route route) {
    Bowl bowl = new Bowl();
    for (String name : NAMES) {
      bowl.withOne(name);
    }
    return bowl.train(route, sgd);
  }

  private static NDArray nan(NDArray weight) {
    return weight.mul(Float.NaN);
  }

  @ParameterizedTest
  @CsvSource({"DROP_IN, 0", "DROP_IN, 2", "ATTACHED, 0", "ATTACHED, 2", "FUSED, 0", "FUSED, 2"})
  void oneStepThrowsAndNoNanStays(Route route, int goodSteps) {
    try (Bowl bowl = twentyOnes(route)) {
      for (int step = 0; step < goodSteps; step++) {
        bowl.step(NAMES);
      }
      NDArray _ = bowl.array("w0").mul(2); // An open activation, which has no gradient to clear.
      for (String name : NAMES) {
        bowl.backward(name, NonFiniteTest::nan);
      }
      assertThatThrownBy(bowl::step).isInstanceOf(NonFiniteException.class);
      assertThat(NAMES).allSatisfy(name -> assertThat(bowl.gradient(name)).containsOnly(0));
      bowl.step(NAMES);
      float expected = Math.scalb(0.5f, -goodSteps);
      assertThat(NAMES).allSatisfy(name -> assertThat(bowl.values(name)).containsOnly(expected));
    }
  }

  @ParameterizedTest
  @EnumSource
  void theTensorsWithFiniteGradientsTakeTheirStep(Route route) {
    try (Bowl bowl = twentyOnes(route)) {
      bowl.step(NAMES);
      for (int i = 0; i < NAMES.length; i += 2) {
        bowl.backward(NAMES[i], NonFiniteTest::nan);
      }
      assertThatThrownBy(() -> bowl.step(NAMES)).isInstanceOf(NonFiniteException.class);
      for (int i = 0; i < NAMES.length; i++) {
        assertThat(bowl.values(NAMES[i])).containsOnly(i % 2 == 0 ? 0.5f : 0.25f);
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void theExceptionNamesItsParameterAndTrainingGoesOn(Route route) {
    try (Bowl bowl = new Bowl().with("lost", m -> m.create(1f))) {
      bowl.array("lost").setName("lost");
      bowl.train(route, sgd).backward("lost", NonFiniteTest::nan);
      assertThatThrownBy(bowl::step)
          .isInstanceOf(NonFiniteException.class)
          .hasMessageContaining("lost");
      bowl.step("lost");
      assertThat(bowl.values("lost")).containsExactly(0.5f);
    }
  }

  @Test
  void sparseAndDenseGradientsAreClearedInTheFirstStep() {
    try (Bowl bowl = new Bowl()) {
      for (String name : NAMES) {
        bowl.with(name, m -> m.ones(new Shape(2, 1)));
      }
      bowl.train(Route.DROP_IN, sgd);
      for (String name : NAMES) {
        bowl.backward(name, table -> nan(ParametersTest.rows(0).apply(table)));
      }
      assertThatThrownBy(bowl::step).isInstanceOf(NonFiniteException.class);
      for (String name : NAMES) {
        bowl.backward(name, ParametersTest.rows(0));
      }
      bowl.step();
      assertThat(NAMES).allSatisfy(name -> assertThat(bowl.values(name)).containsExactly(0.5f, 1));
    }
  }

  @Test
  void aSecondModelOfTheSameOptimizerKeepsItsAccumulatedGradient() {
    try (Bowl failing = twentyOnes(Route.DROP_IN);
        Bowl other = new Bowl().withOne("a").train(Route.DROP_IN, sgd)) {
      other.step("a");
      other.backward("a", NDArray::sum);
      failing.backward("w0", NonFiniteTest::nan);
      assertThatThrownBy(failing::step).isInstanceOf(NonFiniteException.class);
      assertThat(other.values("a")).containsExactly(0.5f);
      assertThat(other.gradient("a")).containsExactly(1);
    }
  }

  /** DJL zeroes a gradient by subtracting it from itself. */
  @ParameterizedTest
  @EnumSource(names = {"ATTACHED", "FUSED"})
  void zeroGradientsKeepsANanAndZeroGradDiscardsIt(Route route) {
    try (Bowl bowl = twentyOnes(route)) {
      bowl.step("w0", "w1");
      bowl.backward("w0", NonFiniteTest::nan);
      bowl.zeroGradients();
      assertThatThrownBy(() -> bowl.step("w1")).hasMessageContaining("'w0'");
      bowl.backward("w0", NonFiniteTest::nan);
      sgd.zeroGrad();
      bowl.step("w1");
      assertThat(bowl.gradient("w0")).containsExactly(0);
      assertThat(sgd.stepCount("w0")).isEqualTo(2);
    }
  }
}
