package dev.descent.dl4j;

import static dev.descent.dl4j.Fixtures.IN;
import static dev.descent.dl4j.Fixtures.OUT;
import static dev.descent.dl4j.Fixtures.assertClose;
import static dev.descent.dl4j.Fixtures.base;
import static dev.descent.dl4j.Fixtures.batch;
import static dev.descent.dl4j.Fixtures.dense;
import static dev.descent.dl4j.Fixtures.fit;
import static dev.descent.dl4j.Fixtures.floats;
import static dev.descent.dl4j.Fixtures.gaussian;
import static dev.descent.dl4j.Fixtures.nesterov;
import static dev.descent.dl4j.Fixtures.network;
import static dev.descent.dl4j.Fixtures.output;
import static dev.descent.dl4j.Fixtures.perceptron;
import static dev.descent.dl4j.Fixtures.poisoned;
import static dev.descent.dl4j.Fixtures.saveAndRestore;
import static dev.descent.dl4j.Fixtures.stockNesterov;
import static dev.descent.dl4j.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import org.deeplearning4j.datasets.iterator.utilty.ListDataSetIterator;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Sgd;

class FusedTrainingTest {
  private static final int WIDE = 1000;

  @TempDir Path folder;

  /** The reference has the matrix as PyTorch keeps it, [out, in], which matters to Muon. */
  @Test
  void stepsOnTheMeanGradientOfAMatrixInPyTorchsLayout() {
    Rule rule = Rule.muon(0.01);
    MultiLayerNetwork network =
        network(base(DescentUpdater.of(rule)), output(IN).hasBias(false).build());
    Consumer<Stages.Builder> stages = b -> b.clipNorm(0.5).schedule(Schedule.warmup(3));
    try (Device device = Device.cpu();
        FusedTraining training = FusedTraining.attach(network, stages)) {
      Tensor weight = device.allocate(DType.F32, OUT, IN);
      Tensor gradient = device.allocate(DType.F32, OUT, IN);
      weight.copyFrom(floats(network.getParam("0_W").transpose()));
      Optimizer.Builder builder =
          Optimizer.builder(device).add(rule, List.of(new Parameter("w", weight, gradient)));
      builder.stages(stages);
      Optimizer reference = builder.build();
      for (int i = 0; i < 5; i++) {
        network.setInput(gaussian(i, 4, IN));
        network.setLabels(gaussian(9 + i, 4, OUT));
        network.computeGradientAndScore();
        gradient.copyFrom(floats(network.gradient().getGradientFor("0_W").transpose().div(4)));
        reference.step();
        training.step();
        assertThat(floats(network.getParam("0_W").transpose())).isEqualTo(weight.toFloatArray());
        assertThat(training.report()).isEqualTo(reference.report());
      }
    }
  }

  @Test
  void sharesItsStateWithTheDropInAndWithModelSerializer() throws IOException {
    DescentUpdater adam = DescentUpdater.of(Rule.adam(0.01));
    MultiLayerNetwork expected = perceptron(adam);
    MultiLayerNetwork network = perceptron(adam);
    fit(expected, 0, 8);
    fit(network, 0, 2);
    MultiLayerNetwork restored;
    try (FusedTraining training = FusedTraining.attach(network)) {
      fit(network, 2, 4);
      restored = saveAndRestore(network);
      assertThat(training.stateBytes()).isZero();
    }
    try (FusedTraining _ = FusedTraining.attach(restored)) {
      fit(restored, 4, 6);
    }
    fit(restored, 6, 8);
    assertClose(restored, expected);
  }

  @ParameterizedTest
  @CsvSource({"FLOAT, FULL", "FLOAT, COMPACT", "HALF, FULL", "HALF, BF16"})
  void continuesBitForBitFromItsOwnState(DataType type, Storage storage) throws IOException {
    Consumer<Stages.Builder> stages = b -> b.storage(storage).averageWeights(0.5);
    MultiLayerNetwork original = wide(type);
    Path file = folder.resolve("state.safetensors");
    try (FusedTraining training = FusedTraining.attach(original, stages)) {
      push(original, training, 0, 3);
      training.saveState(file);
      MultiLayerNetwork restored = saveAndRestore(original);
      push(original, training, 3, 6);
      try (FusedTraining resumed = FusedTraining.attach(restored, stages)) {
        resumed.load(file);
        push(restored, resumed, 3, 4);
        restored.setLearningRate(0.01); // The same rate, but DL4J makes a new updater.
        push(restored, resumed, 4, 6);
        float[] trained = weights(original);
        assertThat(weights(restored)).isEqualTo(trained);
        training.swapInAverage();
        resumed.swapInAverage();
        assertThat(weights(restored)).isEqualTo(weights(original)).isNotEqualTo(trained);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(doubles = {0, 0.01})
  void scalesTheGradientAheadOfPenaltiesAndBesideTheBatchSize(double l1) {
    MultiLayerNetwork expected = perceptron(base(new Sgd(0.05)).l1(2 * l1));
    MultiLayerNetwork network = perceptron(base(DescentUpdater.of(Rule.sgd(0.1))).l1(l1));
    fit(expected, 0, 4);
    try (FusedTraining training = FusedTraining.attach(network, b -> b.gradientScale(7))) {
      training.setGradientScale(0.5);
      fit(network, 0, 4);
    }
    assertClose(network, expected);
  }

  @Test
  void needsANewGradientAfterZeroGrad() {
    MultiLayerNetwork network = perceptron(nesterov());
    try (FusedTraining training = FusedTraining.attach(network)) {
      assertThatThrownBy(training::step).hasMessageContaining("step(batchSize)");
      fit(network, 0, 1);
      training.zeroGrad();
      assertThatThrownBy(() -> training.step(1))
          .hasMessageContaining("No parameter has a gradient");
      network.setInput(gaussian(0, 4, IN));
      network.setLabels(gaussian(1, 4, OUT));
      network.computeGradientAndScore();
      training.step();
      assertThat(training.stepCount("0_W")).isEqualTo(2);
    }
  }

  @Test
  void keepsTheIterationCountAndTheSchedulePositionEqual() {
    MultiLayerNetwork network = perceptron(nesterov());
    Path file = folder.resolve("run.safetensors");
    try (FusedTraining training = FusedTraining.attach(network)) {
      network.setIterationCount(10);
      fit(network, 0, 1);
      assertThat(training.report().steps()).isEqualTo(training.stepCount("0_W")).isEqualTo(11);
      training.save(file);
      training.setSchedulePosition(20);
      fit(network, 1, 2);
      assertThat(network.getIterationCount()).isEqualTo(21);
      assertThat(training.stepCount("0_W")).isEqualTo(12);
      training.load(file);
      assertThat(network.getIterationCount()).isEqualTo(11);
    }
  }

  @Test
  void keepsMastersSoThatSmallStepsAddUp() {
    MultiLayerNetwork network =
        perceptron(base(DescentUpdater.of(Rule.sgd(1e-4))).dataType(DataType.FLOAT16));
    network.params().assign(1);
    try (FusedTraining training = FusedTraining.attach(network)) {
      network.getGradientsViewArray().assign(1);
      for (int i = 0; i < 1000; i++) {
        training.step(1);
      }
    }
    assertThat(weights(network)).usingComparatorWithPrecision(0.0005f).containsOnly(0.9f);
  }

  @Test
  void startsALateAverageFromTheWeights() {
    MultiLayerNetwork network = perceptron(nesterov());
    fit(network, 0, 2);
    INDArray before = network.params().dup();
    try (FusedTraining training = FusedTraining.attach(network, b -> b.averageWeights(0.5))) {
      fit(network, 2, 3);
      float[] halfway = floats(before.add(network.params()).div(2));
      training.swapInAverage();
      assertThat(weights(network)).containsExactly(halfway, within(1e-6f));
    }
  }

  @Test
  void willNotDropStateThatItCannotTakeOver() {
    MultiLayerNetwork network = wide(DataType.FLOAT);
    try (FusedTraining training = FusedTraining.attach(network)) {
      push(network, training, 0, 1);
    }
    assertThatThrownBy(() -> FusedTraining.attach(network, b -> b.storage(Storage.COMPACT)))
        .hasMessageContaining("setUpdater(null)");
    network.setUpdater(null);
    try (FusedTraining _ = FusedTraining.attach(network, b -> b.storage(Storage.COMPACT))) {
      assertThat(network.getUpdater().getStateViewArray()).isNull();
    }
  }

  @Test
  void tellsListenersWhatDl4jWould() {
    MultiLayerNetwork fused = perceptron(nesterov());
    try (FusedTraining _ = FusedTraining.attach(fused)) {
      assertThat(eventsOf(fused)).isEqualTo(eventsOf(perceptron(stockNesterov()))).hasSize(14);
    }
  }

  @Test
  void skipsABadBatchAsIfItHadNeverCome() {
    Function<IUpdater, MultiLayerNetwork> build =
        updater ->
            network(
                base(updater),
                new BatchNormalization.Builder().nIn(IN).nOut(IN).build(),
                output(IN).build());
    MultiLayerNetwork expected = build.apply(DescentUpdater.of(Rule.adam(0.01)));
    MultiLayerNetwork network = build.apply(DescentUpdater.of(Rule.adam(0.01)));
    try (FusedTraining _ = FusedTraining.attach(expected, b -> b.clipNorm(1));
        FusedTraining training = FusedTraining.attach(network, b -> b.clipNorm(1))) {
      network.fit(poisoned());
      assertThat(training.report().skipped()).isTrue();
      fit(network, 0, 3);
      fit(expected, 0, 3);
    }
    assertThat(weights(network)).isEqualTo(weights(expected));
    assertThat(network.getIterationCount()).isEqualTo(3);
  }

  @Test
  void namesTheVariablesThatMeetANaN() {
    MultiLayerNetwork network = perceptron(nesterov());
    try (FusedTraining _ = FusedTraining.attach(network)) {
      assertThatThrownBy(() -> network.fit(poisoned()))
          .isInstanceOf(NonFiniteException.class)
          .hasMessageContaining("'0_W'");
      fit(network, 0, 1);
    }
    assertThat(weights(network)).doesNotContain(Float.NaN);
    assertThat(network.getIterationCount()).isEqualTo(2);
  }

  @Test
  void followsGradientsThatDl4jAllocatesAnew() {
    MultiLayerNetwork expected = perceptron(stockNesterov());
    MultiLayerNetwork network = perceptron(nesterov());
    fit(expected, 0, 4);
    try (FusedTraining _ = FusedTraining.attach(network)) {
      fit(network, 0, 2);
      network.initGradientsView();
      fit(network, 2, 4);
    }
    assertClose(network, expected);
  }

  @Test
  void throwsOnceTheNetworkIsClosed() {
    MultiLayerNetwork network = wide(DataType.FLOAT);
    FusedTraining training = FusedTraining.attach(network, b -> b.averageWeights(0.5));
    push(network, training, 0, 1);
    training.swapInAverage();
    network.close();
    assertThatThrownBy(() -> training.step(1)).hasMessageContaining("have been closed");
    assertThatThrownBy(training::close).hasMessageContaining("have been closed");
    assertThatThrownBy(training::report).hasMessage("The optimizer is closed");
  }

  @Test
  void neverFallsBackToDl4jsUpdateInSilence() {
    MultiLayerNetwork network = perceptron(nesterov());
    try (FusedTraining _ = FusedTraining.attach(network, b -> b.clipNorm(1))) {
      assertThatThrownBy(() -> FusedTraining.attach(network)).hasMessageContaining("already");
      network.clear();
      assertThatThrownBy(() -> fit(network, 0, 1)).hasMessageContaining("after clear()");
    }
    fit(network, 0, 1);
  }

  @Test
  void refusesBadArgumentsAndLeavesTheNetworkUsable() {
    MultiLayerNetwork network = perceptron(nesterov());
    MultiLayerNetwork blank = new MultiLayerNetwork(network.getLayerWiseConfigurations().clone());
    assertThatThrownBy(() -> FusedTraining.attach(blank)).hasMessageContaining("init()");
    assertThatThrownBy(
            () -> FusedTraining.attach(network, b -> b.lossScaling(LossScaling.dynamic())))
        .hasMessageContaining("lossScaling");
    fit(network, 0, 1);
    try (FusedTraining training = FusedTraining.attach(network)) {
      assertThatThrownBy(() -> training.step(0)).hasMessageContaining("batchSize is 0");
    }
  }

  /** Has a variable large enough for reduced storage. */
  private static MultiLayerNetwork wide(DataType type) {
    return network(
        base(DescentUpdater.of(Rule.adamW(0.01))).dataType(type),
        dense(IN, WIDE).build(),
        output(WIDE).build());
  }

  private static void push(MultiLayerNetwork network, FusedTraining training, int from, int to) {
    for (int i = from; i < to; i++) {
      network.getGradientsViewArray().assign(gaussian(i, 1, network.numParams()));
      training.step(2);
    }
  }

  private static List<String> eventsOf(MultiLayerNetwork network) {
    List<String> events = new ArrayList<>();
    network.setListeners(
        new BaseTrainingListener() {
          @Override
          public void onBackwardPass(Model model) {
            events.add("backward");
          }

          @Override
          public void onGradientCalculation(Model model) {
            events.add("gradient");
          }

          @Override
          public void iterationDone(Model model, int iteration, int epoch) {
            events.add("%d in %d: %.3f".formatted(iteration, epoch, model.score()));
          }

          @Override
          public void onEpochEnd(Model model) {
            events.add("end");
          }
        });
    network.fit(new ListDataSetIterator<>(batch(0).asList(), 5), 2);
    return events;
  }
}
