package dev.descent.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Each route takes the steps of DJL's own optimizers, and those of Descent used directly. */
class AgreementTest {
  private static final Tracker RATE = Tracker.fixed(0.01f);

  private static final List<Rule> RULES =
      List.of(
          Rule.sgd(0.1),
          Rule.momentum(0.1),
          Rule.nesterov(0.1),
          Rule.adagrad(0.1),
          Rule.rmsprop(0.01),
          Rule.adadelta(),
          Rule.adam(0.1),
          Rule.adamW(0.1),
          Rule.adamax(0.1),
          Rule.nadam(0.1),
          Rule.radam(0.1),
          Rule.lion(0.1),
          Rule.lamb(0.1),
          Rule.muon(0.1));

  @ParameterizedTest
  @EnumSource
  void followsStockSgdWithDecayAndRescaling(Route route) {
    assertSamePath(
        route,
        Optimizer.sgd()
            .setLearningRateTracker(RATE)
            .optWeightDecays(0.1f)
            .setRescaleGrad(3)
            .build(),
        DescentOptimizer.builder(Rule.sgd(0.01).withWeightDecay(0.1)).gradientScale(3).build());
  }

  @ParameterizedTest
  @EnumSource
  void followsStockMomentumUnderATracker(Route route) {
    Tracker tracker = update -> 0.05f / update;
    assertSamePath(
        route,
        Optimizer.sgd().setLearningRateTracker(tracker).optMomentum(0.9f).build(),
        DescentOptimizer.builder(Rule.momentum(1).withLearningRateInVelocity())
            .schedule(Schedule.of(100, step -> tracker.getNewValue((int) step + 1)))
            .build());
  }

  /** DJL adds ε before it corrects the bias, so the formulas agree as ε vanishes. */
  @ParameterizedTest
  @EnumSource
  void followsStockAdamAndAdamW(Route route) {
    assertSamePath(
        route,
        Optimizer.adam().optLearningRateTracker(RATE).optEpsilon(1e-15f).build(),
        DescentOptimizer.of(Rule.adam(0.01).withEpsilon(1e-15)));
    assertSamePath(
        route,
        Optimizer.adamW()
            .optLearningRateTracker(RATE)
            .optEpsilon(1e-15f)
            .optWeightDecays(0.5f)
            .build(),
        DescentOptimizer.of(Rule.adamW(0.01).withEpsilon(1e-15).withWeightDecay(0.5)));
  }

  @ParameterizedTest
  @EnumSource
  void everyRuleAndStorageGivesTheBitsOfDescentItself(Route route) {
    for (Rule rule : RULES) {
      for (Storage storage : Storage.values()) {
        DescentOptimizer optimizer =
            DescentOptimizer.builder(rule)
                .storage(storage)
                .seed(7)
                .clipValue(0.9)
                .schedule(Schedule.warmup(2))
                .build();
        try (Bowl bowl = new Bowl().with("w", 64, 65).train(route, optimizer)) {
          for (int step = 0; step < 3; step++) {
            bowl.step("w");
          }
          // The rounding noise depends on the name.
          String id = bowl.parameters.get("w").getId();
          String name = route == Route.DROP_IN ? DropIn.nameOf(id, bowl.array("w")) : "w";
          assertThat(bowl.values("w"))
              .as("%s %s", rule, storage)
              .isEqualTo(direct(name, rule, storage));
          assertThat(bowl.gradient("w")).isEqualTo(new float[64 * 65]);
        }
      }
    }
  }

  private static float[] direct(String name, Rule rule, Storage storage) {
    try (Device device = Device.cpu(1)) {
      Tensor weight = device.allocate(DType.F32, 64, 65);
      Tensor gradient = device.allocate(DType.F32, 64, 65);
      weight.copyFrom(Bowl.start(weight.size()));
      dev.descent.Optimizer optimizer =
          dev.descent.Optimizer.builder(device)
              .add(rule, List.of(new Parameter(name, weight, gradient)), storage)
              .seed(7)
              .clipValue(0.9)
              .schedule(Schedule.warmup(2))
              .zeroGradients()
              .build();
      for (int step = 0; step < 3; step++) {
        gradient.copyFrom(weight.toFloatArray());
        optimizer.step();
      }
      return weight.toFloatArray();
    }
  }

  private static void assertSamePath(Route route, Optimizer stock, DescentOptimizer ours) {
    try (Network expected = new Network().start(Route.DROP_IN, stock);
        Network actual = new Network().start(route, ours)) {
      float[] start = actual.weights();
      for (int step = 0; step < 10; step++) {
        assertThat(actual.steps(1).weights())
            .containsExactly(expected.steps(1).weights(), within(2e-5f));
      }
      assertThat(actual.weights()[0]).isNotCloseTo(start[0], within(2e-4f));
    }
  }
}
