package dev.descent.dl4j;

import static dev.descent.dl4j.Fixtures.IN;
import static dev.descent.dl4j.Fixtures.OUT;
import static dev.descent.dl4j.Fixtures.assertClose;
import static dev.descent.dl4j.Fixtures.batch;
import static dev.descent.dl4j.Fixtures.fit;
import static dev.descent.dl4j.Fixtures.floats;
import static dev.descent.dl4j.Fixtures.gaussian;
import static dev.descent.dl4j.Fixtures.nesterov;
import static dev.descent.dl4j.Fixtures.network;
import static dev.descent.dl4j.Fixtures.perceptron;
import static dev.descent.dl4j.Fixtures.repeat;
import static dev.descent.dl4j.Fixtures.stockNesterov;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import dev.descent.Rule;
import java.util.List;
import java.util.stream.Stream;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.learning.config.AMSGrad;
import org.nd4j.linalg.learning.config.AdaDelta;
import org.nd4j.linalg.learning.config.AdaGrad;
import org.nd4j.linalg.learning.config.AdaMax;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.RmsProp;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.schedule.ExponentialSchedule;
import org.nd4j.linalg.schedule.ISchedule;
import org.nd4j.linalg.schedule.ScheduleType;

/** Both routes, step for step beside DL4J's own updaters. */
class StockUpdatersTest {
  /** DL4J places ε differently in some rules, so it is made too small to matter. */
  private static final double TINY = 1e-15;

  static Stream<Arguments> twins() {
    ISchedule fading = new ExponentialSchedule(ScheduleType.ITERATION, 0.1, 0.8);
    return Stream.of(
        arguments(new Sgd(0.1), DescentUpdater.of(Rule.sgd(0.1))),
        arguments(new Sgd(fading), DescentUpdater.of(Rule.sgd(7), fading)),
        arguments(stockNesterov(), nesterov()),
        arguments(
            new AdaGrad(0.05),
            DescentUpdater.of(Rule.adagrad(0.05).withInitialAccumulator(1e-6).withEpsilon(1e-6))),
        arguments(
            new RmsProp(0.01, 0.95, TINY),
            DescentUpdater.of(Rule.rmsprop(0.01).withRho(0.95).withEpsilon(TINY))),
        arguments(new AdaDelta(0.95, 1e-6), DescentUpdater.of(Rule.adadelta().withRho(0.95))),
        arguments(
            new Adam(0.01, 0.9, 0.999, TINY), DescentUpdater.of(Rule.adam(0.01).withEpsilon(TINY))),
        arguments(
            new AMSGrad(0.01, 0.9, 0.999, TINY),
            DescentUpdater.of(Rule.adam(0.01).withAmsGrad().withEpsilon(TINY))),
        arguments(new AdaMax(0.01), DescentUpdater.of(Rule.adamax(0.01).withEpsilon(0))));
  }

  @ParameterizedTest
  @MethodSource("twins")
  void followsTheSameFormula(IUpdater stock, DescentUpdater ours) {
    MultiLayerNetwork expected = perceptron(stock);
    MultiLayerNetwork dropIn = perceptron(ours);
    MultiLayerNetwork fused = perceptron(ours);
    try (FusedTraining _ = FusedTraining.attach(fused)) {
      for (int i = 0; i < 10; i++) {
        for (MultiLayerNetwork network : List.of(expected, dropIn, fused)) {
          network.fit(batch(i));
        }
        assertClose(dropIn, expected);
        assertClose(fused, expected);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void keepsItsStateWhenALearningRateRegroupsTheLayers(boolean fuses) {
    MultiLayerNetwork expected = perceptron(new Adam(0.01, 0.9, 0.999, TINY));
    MultiLayerNetwork ours = perceptron(DescentUpdater.of(Rule.adam(0.01).withEpsilon(TINY)));
    try (FusedTraining _ = fuses ? FusedTraining.attach(ours) : null) {
      for (MultiLayerNetwork network : List.of(expected, ours)) {
        fit(network, 0, 3);
        network.setLearningRate(0, 0.03);
        fit(network, 3, 6);
        network.setLearningRate(new ExponentialSchedule(ScheduleType.ITERATION, 0.02, 0.9));
        fit(network, 6, 9);
      }
    }
    assertClose(ours, expected);
  }

  @Test
  void trainsASameDiffGraph() {
    assertThat(trainSameDiff(nesterov()))
        .containsExactly(trainSameDiff(stockNesterov()), within(1e-5f));
  }

  private static float[] trainSameDiff(IUpdater updater) {
    SameDiff graph = SameDiff.create();
    SDVariable weight = graph.var("w", gaussian(9, IN, OUT).dup('f'));
    SDVariable prediction = graph.placeHolder("x", DataType.FLOAT, -1, IN).mmul(weight);
    SDVariable error = prediction.sub(graph.placeHolder("y", DataType.FLOAT, -1, OUT));
    error.mul(error).mean("loss").markAsLoss();
    graph.setTrainingConfig(
        TrainingConfig.builder()
            .updater(updater)
            .dataSetFeatureMapping("x")
            .dataSetLabelMapping("y")
            .build());
    repeat(0, 5, graph::fit);
    return floats(weight.getArr());
  }
}
