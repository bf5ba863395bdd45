package dev.descent.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.nn.core.Embedding;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import java.nio.FloatBuffer;
import java.util.function.Function;
import org.assertj.core.data.Offset;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Which parameters a step updates, and by which rule. */
class ParametersTest {
  private static final Offset<Float> CLOSE = within(1e-6f);

  /** From 1, the weight goes to 0.9, 0.76 and 0.614. Without its velocity: 0.9, 0.81, 0.729. */
  private static DescentOptimizer heavyBall() {
    return DescentOptimizer.of(Rule.momentum(0.1).withMomentum(0.5));
  }

  @ParameterizedTest
  @EnumSource
  void anUnusedParameterKeepsItsWeightAndState(Route route) {
    try (Bowl bowl = new Bowl().withOne("a").withOne("b").train(route, heavyBall())) {
      bowl.step("a");
      assertThat(bowl.values("b")).containsExactly(1);
      bowl.step("b");
      bowl.step("b");
      assertThat(bowl.values("a")).containsExactly(new float[] {0.9f}, CLOSE);
      bowl.step("a", "b");
      assertThat(bowl.values("a")).containsExactly(new float[] {0.76f}, CLOSE);
      assertThat(bowl.values("b")).containsExactly(new float[] {0.614f}, CLOSE);
    }
  }

  @ParameterizedTest
  @EnumSource
  void aWeightThatWasOnceConcatenatedStaysWhileOnlyTheOtherIsUsed(Route route) {
    try (Bowl bowl = new Bowl().withOne("q").withOne("k").train(route, heavyBall())) {
      bowl.backward("q", q -> q.concat(bowl.array("k")).square().sum().mul(0.5f));
      bowl.trainer.step();
      bowl.step("q");
      bowl.step("q");
      assertThat(bowl.values("q")).containsExactly(new float[] {0.614f}, CLOSE);
      assertThat(bowl.values("k")).containsExactly(0.9f);
    }
  }

  @ParameterizedTest
  @EnumSource
  void twoWeightsThatAutogradGaveOneGradientMemoryBothTrain(Route route) {
    try (Bowl bowl = new Bowl()) {
      bowl.with("a", manager -> manager.ones(new Shape(4, 4)));
      bowl.with("b", manager -> manager.ones(new Shape(4, 4))).train(route, heavyBall());
      for (int step = 0; step < 3; step++) {
        bowl.backward(
            "a", a -> a.reshape(16).add(bowl.array("b").reshape(16)).square().sum().mul(0.25f));
        bowl.trainer.step();
      }
      assertThat(bowl.values("a"))
          .containsOnly(new float[] {0.614f}, CLOSE)
          .isEqualTo(bowl.values("b"));
    }
  }

  @ParameterizedTest
  @EnumSource
  void aGradientThatWasFetchedBeforeTheFirstStepStaysTheWeights(Route route) {
    try (Bowl bowl = new Bowl().withOne("a").train(route, DescentOptimizer.of(Rule.sgd(1)))) {
      bowl.backward("a", NDArray::sum);
      NDArray gradient = bowl.array("a").getGradient();
      for (int step = 0; step < 3; step++) {
        gradient.muli(0.125f);
        bowl.trainer.step();
        bowl.backward("a", NDArray::sum);
      }
      assertThat(bowl.values("a")).containsExactly(0.625f);
    }
  }

  /**
   * The gradient is longer than the blocks in which it is searched, and only its end is written.
   */
  @ParameterizedTest
  @EnumSource
  void aGradientWrittenThroughItsBufferIsApplied(Route route) {
    int last = 20_000;
    try (Bowl bowl = new Bowl().withOne("a").with("b", m -> m.zeros(new Shape(last + 1)))) {
      bowl.train(route, DescentOptimizer.of(Rule.sgd(1))).step("a", "b");
      FloatBuffer gradient = bowl.array("b").getGradient().toByteBuffer(true).asFloatBuffer();
      gradient.put(last, 2);
      bowl.step("a");
      assertThat(bowl.values("b")[last]).isEqualTo(-2);
      gradient.put(last, 1);
      bowl.trainer.step();
      assertThat(bowl.values("b")[last]).isEqualTo(-3);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void autogradRefusesAGraphFromBeforeTheWeightChanged(boolean swaps) {
    DescentOptimizer optimizer =
        DescentOptimizer.builder(Rule.sgd(0.1)).averageWeights(0.5).build();
    try (Bowl bowl = new Bowl().withOne("a").train(Route.FUSED, optimizer)) {
      bowl.step("a");
      bowl.backward("a", NDArray::sum);
      Runnable change = swaps ? optimizer::swapInAverage : bowl.trainer::step;
      assertThatThrownBy(
              () ->
                  bowl.backward(
                      "a",
                      a -> {
                        NDArray loss = a.mul(a).sum();
                        change.run();
                        return loss;
                      }))
          .hasMessageContaining("modified by an inplace operation");
    }
  }

  /** The tied head has two arrays, so each zeroGradients() changes its gradient twice. */
  @ParameterizedTest
  @EnumSource
  void anIdleHeadStaysThroughZeroGradients(Route route) {
    try (Bowl bowl = new Bowl().withOne("a").withOne("idle").withOne("tied")) {
      bowl.with("twin", _ -> bowl.array("tied").flatten());
      bowl.train(route, heavyBall()).step("a", "idle", "tied");
      for (int step = 0; step < 3; step++) {
        bowl.zeroGradients();
        bowl.step("a");
      }
      assertThat(bowl.values("idle")).containsExactly(0.9f);
      assertThat(bowl.values("twin")).containsExactly(0.9f);
      bowl.zeroGradients();
      bowl.backward("idle", weight -> weight.sum().mul(0));
      bowl.step("tied");
      assertThat(bowl.values("idle")).containsExactly(new float[] {0.85f}, CLOSE);
      assertThat(bowl.values("twin")).containsExactly(new float[] {0.76f}, CLOSE);
    }
  }

  /** As a GAN's discriminator is. zeroGradients() passes over it, so the counts mislead. */
  @ParameterizedTest
  @EnumSource
  void aWeightThatWasFrozenDuringZeroGradientsStillTrains(Route route) {
    try (Bowl bowl = new Bowl().withOne("a").train(route, heavyBall())) {
      bowl.step("a");
      bowl.parameters.get("a").freeze(true);
      bowl.zeroGradients();
      bowl.parameters.get("a").freeze(false);
      bowl.step("a");
      assertThat(bowl.values("a")).containsExactly(new float[] {0.76f}, CLOSE);
    }
  }

  @ParameterizedTest
  @EnumSource
  void anIdleSparseTableStaysThroughZeroGradients(Route route) {
    DescentOptimizer optimizer = DescentOptimizer.of(Rule.adam(0.25));
    try (Bowl bowl = new Bowl().with("table", m -> m.ones(new Shape(2, 1))).withOne("a")) {
      bowl.train(route, optimizer).backward("table", rows(0));
      bowl.step("a");
      bowl.zeroGradients();
      bowl.step("a");
      bowl.zeroGradients();
      bowl.backward("table", rows(0));
      bowl.step();
      assertThat(bowl.values("table")).containsExactly(new float[] {0.5f, 1}, CLOSE);
    }
  }

  @ParameterizedTest
  @EnumSource
  void aGradientOfZeroIsStillAStep(Route route) {
    try (Bowl bowl = new Bowl().withOne("a").train(route, heavyBall())) {
      bowl.step("a");
      bowl.backward("a", weight -> weight.sum().mul(0));
      bowl.step();
      assertThat(bowl.values("a")).containsExactly(new float[] {0.85f}, CLOSE);
    }
  }

  @ParameterizedTest
  @EnumSource
  void gradientsAccumulateUntilAStep(Route route) {
    try (Bowl bowl = new Bowl().withOne("a").train(route, DescentOptimizer.of(Rule.sgd(0.25)))) {
      bowl.step("a", "a");
      bowl.step("a", "a");
      assertThat(bowl.values("a")).containsExactly(0.25f);
    }
  }

  @ParameterizedTest
  @EnumSource
  void aTiedParameterTakesOneStep(Route route) {
    try (Bowl bowl = new Bowl().withOne("a")) {
      bowl.with("sameArray", _ -> bowl.array("a"));
      bowl.parameters.put("sameParameter", bowl.parameters.get("a"));
      bowl.train(route, heavyBall());
      for (int step = 0; step < 3; step++) {
        bowl.step("a");
      }
      assertThat(bowl.values("sameArray")).containsExactly(new float[] {0.614f}, CLOSE);
    }
  }

  @ParameterizedTest
  @EnumSource
  void followsWeightsAndGradientsThatSetMovesToOtherMemory(Route route) {
    DescentOptimizer optimizer = heavyBall();
    try (Bowl bowl = new Bowl().withOne("a").withOne("b").train(route, optimizer)) {
      bowl.step("a", "b");
      optimizer.setLearningRate(0, 0.2);
      bowl.array("a").set(new float[] {2});
      bowl.step("a");
      assertThat(bowl.values("a")).containsExactly(new float[] {1.5f}, CLOSE);
      assertThat(bowl.values("b")).containsExactly(new float[] {0.9f}, CLOSE);
      bowl.array("b").getGradient().set(new float[] {3});
      bowl.step();
      assertThat(bowl.values("b")).containsExactly(new float[] {0.2f}, CLOSE);
    }
  }

  @ParameterizedTest
  @EnumSource
  void scalarsEmptyTensorsAndOffsetViewsAreUpdatedInPlace(Route route) {
    try (Bowl bowl = new Bowl()) {
      NDArray flat = bowl.model.getNDManager().ones(new Shape(5));
      bowl.with("scalar", manager -> manager.create(2f))
          .with("empty", manager -> manager.zeros(new Shape(0, 3)))
          .with("view", _ -> flat.get("1:4").reshape(3, 1).transpose().stopGradient())
          .train(route, DescentOptimizer.of(Rule.sgd(0.5)))
          .step("scalar", "empty", "view");
      assertThat(bowl.values("scalar")).containsExactly(1);
      assertThat(flat.toFloatArray()).containsExactly(1, 0.5f, 0.5f, 0.5f, 1);
    }
  }

  @ParameterizedTest
  @EnumSource
  void halfPrecisionWeightsKeepStepsBelowTheirResolution(Route route) {
    try (Bowl bowl = new Bowl().with("a", m -> m.ones(new Shape(3), DataType.FLOAT16))) {
      // DJL's trainer checks its first gradients as floats, so it needs one such parameter.
      bowl.withOne("b").train(route, DescentOptimizer.of(Rule.sgd(1e-4)));
      for (int step = 0; step < 100; step++) {
        bowl.backward("a", NDArray::sum);
        bowl.step();
      }
      assertThat(bowl.array("a").toType(DataType.FLOAT32, false).getFloat(0))
          .isCloseTo(0.99f, within(5e-4f));
    }
  }

  @ParameterizedTest
  @EnumSource
  void aSparseGradientUpdatesItsRowsAlone(Route route) {
    try (Bowl bowl = new Bowl().with("table", m -> m.ones(new Shape(3, 2))).withOne("a")) {
      bowl.train(route, DescentOptimizer.of(Rule.adam(0.25)));
      bowl.backward("table", rows(0, 0));
      bowl.step("a");
      bowl.step("a");
      bowl.backward("table", rows(0));
      bowl.backward("table", rows(0));
      bowl.step();
      assertThat(bowl.values("table")).containsExactly(new float[] {0.5f, 0.5f, 1, 1, 1, 1}, CLOSE);
      bowl.backward("table", rows(2));
      bowl.step();
      assertThat(bowl.values("table")[0]).isCloseTo(0.5f, CLOSE);
      assertThat(bowl.values("table")[4]).isLessThan(0.9f);
      bowl.step("table");
      assertThat(bowl.values("table")[2]).isLessThan(0.9f);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"ATTACHED", "FUSED"})
  void theFirstMatchingGroupGivesTheRuleAndStorage(Route route) {
    DescentOptimizer optimizer =
        DescentOptimizer.builder(Rule.sgd(0.5))
            .group(name -> name.equals("bias"), Rule.sgd(0.25))
            .group(name -> name.startsWith("b"), Rule.adam(0.1), Storage.COMPACT)
            .build();
    try (Bowl bowl = new Bowl().withOne("a").withOne("bias").with("big", 8192)) {
      bowl.train(route, optimizer).step("a", "bias", "big");
      optimizer.setLearningRate(1, 1);
      assertThat(bowl.values("bias")).containsExactly(0.75f);
      bowl.step("a", "bias");
      assertThat(bowl.values("a")).containsExactly(0.25f);
      assertThat(bowl.values("bias")).containsExactly(0);
      assertThat(optimizer.stateBytes()).isBetween(2 * 8192L, 3 * 8192L);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"ATTACHED", "FUSED"})
  void clipsByTheNormOfTheWholeModelAndSkipsANonFiniteStep(Route route) {
    DescentOptimizer optimizer = DescentOptimizer.builder(Rule.sgd(1)).clipNorm(1).build();
    try (Bowl bowl = new Bowl().with("a", m -> m.create(3f)).with("b", m -> m.create(4f))) {
      bowl.train(route, optimizer).backward("a", weight -> weight.mul(Float.NaN));
      bowl.step("b");
      assertThat(optimizer.report().skippedSteps()).isOne();
      bowl.step("a", "b");
      assertThat(optimizer.report().gradientNorm()).isCloseTo(5, within(1e-6));
      assertThat(optimizer.report().steps()).isOne();
      assertThat(bowl.values("a")).containsExactly(new float[] {2.4f}, CLOSE);
      assertThat(bowl.values("b")).containsExactly(new float[] {3.2f}, CLOSE);
    }
  }

  @Test
  void attachingDuringTrainingKeepsTheStateAndTheSchedule() {
    DescentOptimizer.Builder builder =
        DescentOptimizer.builder(Rule.adamW(0.01)).schedule(Schedule.cosine(8, 0.1));
    DescentOptimizer late = builder.build();
    try (Network expected = new Network().start(Route.FUSED, builder.build());
        Network actual = new Network().start(Route.DROP_IN, late)) {
      late.attach(actual.steps(3).model);
      assertThat(actual.steps(3).weights()).isEqualTo(expected.steps(6).weights());
    }
  }

  @Test
  void attachingDuringTrainingLeavesAnIdleHeadIdle() {
    DescentOptimizer optimizer = heavyBall();
    try (Bowl bowl = new Bowl().withOne("a").withOne("idle").train(Route.DROP_IN, optimizer)) {
      bowl.step("a", "idle");
      optimizer.attach(bowl.model);
      bowl.step("a");
      assertThat(bowl.values("a")).containsExactly(new float[] {0.76f}, CLOSE);
      assertThat(bowl.values("idle")).containsExactly(0.9f);
    }
  }

  @ParameterizedTest
  @EnumSource
  void settingsHoldFromBeforeTheFirstStepAndLater(Route route) {
    DescentOptimizer optimizer =
        DescentOptimizer.builder(Rule.sgd(1)).schedule(Schedule.warmup(8)).build();
    optimizer.setLearningRate(0, 0.5);
    optimizer.setGradientScale(0.5);
    optimizer.setSchedulePosition(3);
    try (Bowl bowl = new Bowl().withOne("a").train(route, optimizer)) {
      bowl.step("a");
      assertThat(bowl.values("a")).containsExactly(0.875f);
      assertThat(optimizer.learningRate(0)).isEqualTo(0.5);
      optimizer.setSchedulePosition(7);
      bowl.step("a");
      assertThat(bowl.values("a")).containsExactly(0.875f * 0.75f);
    }
  }

  @Test
  void aDirectCallUsesTheGradientThatItIsGiven() {
    DescentOptimizer optimizer = DescentOptimizer.of(Rule.sgd(1));
    try (Bowl bowl = new Bowl().with("a", m -> m.ones(new Shape(2, 2)))) {
      bowl.train(Route.DROP_IN, optimizer).step("a");
      bowl.backward("a", NDArray::sum);
      NDArray given = bowl.model.getNDManager().arange(4f).reshape(2, 2).transpose();
      optimizer.update(bowl.parameters.get("a").getId(), bowl.array("a"), given);
      assertThat(bowl.values("a")).containsExactly(0, -2, -1, -3);
      assertThat(bowl.gradient("a")).containsOnly(0);
      assertThat(given.toFloatArray()).containsExactly(0, 2, 1, 3);

      NDArray plain = bowl.model.getNDManager().zeros(new Shape(2, 2));
      optimizer.update("plain", plain, given);
      assertThat(plain.toFloatArray()).containsExactly(0, -2, -1, -3);
    }
  }

  /** The gradient shares the indices, so they are copied out of a buffer that the GC may free. */
  static Function<NDArray, NDArray> rows(long... indices) {
    return table ->
        Embedding.embedding(table.getManager().create(indices).duplicate(), table, SparseFormat.COO)
            .head()
            .sum();
  }
}
