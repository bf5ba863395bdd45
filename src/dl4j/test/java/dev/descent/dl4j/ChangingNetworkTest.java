package dev.descent.dl4j;

import static dev.descent.dl4j.Fixtures.HIDDEN;
import static dev.descent.dl4j.Fixtures.IN;
import static dev.descent.dl4j.Fixtures.OUT;
import static dev.descent.dl4j.Fixtures.assertClose;
import static dev.descent.dl4j.Fixtures.base;
import static dev.descent.dl4j.Fixtures.dense;
import static dev.descent.dl4j.Fixtures.fit;
import static dev.descent.dl4j.Fixtures.floats;
import static dev.descent.dl4j.Fixtures.gaussian;
import static dev.descent.dl4j.Fixtures.nesterov;
import static dev.descent.dl4j.Fixtures.network;
import static dev.descent.dl4j.Fixtures.output;
import static dev.descent.dl4j.Fixtures.perceptron;
import static dev.descent.dl4j.Fixtures.poisoned;
import static dev.descent.dl4j.Fixtures.repeat;
import static dev.descent.dl4j.Fixtures.saveAndRestore;
import static dev.descent.dl4j.Fixtures.saved;
import static dev.descent.dl4j.Fixtures.stockNesterov;
import static dev.descent.dl4j.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.NonFiniteException;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.DepthwiseConvolution2D;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.SeparableConvolution2D;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.layers.FrozenLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.transferlearning.FineTuneConfiguration;
import org.deeplearning4j.nn.transferlearning.TransferLearning;
import org.deeplearning4j.nn.transferlearning.TransferLearningHelper;
import org.deeplearning4j.util.ModelSerializer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.nd4j.linalg.ops.transforms.Transforms;

/** Rates that change, layers that freeze and thaw, and copies, all while a network is attached. */
class ChangingNetworkTest {
  private static DescentUpdater adam(double rate) {
    return DescentUpdater.of(Rule.adam(rate));
  }

  @Test
  void countsSkipsThroughEightyChangesOfRate() {
    MultiLayerNetwork network =
        network(
            base(adam(0.01)),
            new BatchNormalization.Builder().nIn(IN).nOut(IN).build(),
            output(IN).build());
    List<String> faults = new ArrayList<>();
    try (FusedTraining training =
        FusedTraining.attach(network, b -> b.clipNorm(1).averageWeights(0.5))) {
      fit(network, 0, 1);
      Tensor average = training.state("1_W").get("average");
      for (int i = 0; i < 80; i++) {
        network.setLearningRate(0.01 / (i + 1));
        try {
          network.fit(i >= 10 && i < 70 ? poisoned() : Fixtures.batch(i));
        } catch (NonFiniteException e) {
          faults.add(i + ": " + e.getMessage());
        }
      }
      assertThat(training.report().skippedSteps()).isEqualTo(60);
      assertThat(training.report().steps()).isEqualTo(network.getIterationCount()).isEqualTo(21);
      assertThat(training.report().learningRates()).containsExactly(0.01 / 80);
      // It would have closed with its optimizer.
      assertThat(average.toFloatArray())
          .isEqualTo(training.state("1_W").get("average").toFloatArray());
    }
    assertThat(faults.getFirst()).startsWith("59: ").contains("50 steps in a row");
  }

  @Test
  void groupsKeepTheirNumbersAndWriteToTheConfiguration() throws IOException {
    MultiLayerNetwork network =
        network(
            base(adam(0.01)),
            dense(IN, HIDDEN).updater(adam(0.03)).build(),
            dense(HIDDEN, HIDDEN).build(),
            output(HIDDEN).build());
    MultiLayerNetwork restored;
    try (FusedTraining training = FusedTraining.attach(network)) {
      fit(network, 0, 2);
      assertThat(training.report().learningRates()).containsExactly(0.03, 0.01);
      training.setLearningRate(0, 0.01); // A restored network now has one block, not two.
      assertThat(network.getLearningRate(0)).isEqualTo(0.01);
      restored = saveAndRestore(network);
      fit(network, 2, 4);
      assertThat(training.report().learningRates()).containsExactly(0.01, 0.01);
      network.setLearningRate(2, 0.02);
      assertThat(training.learningRate(2)).isEqualTo(0.02);
      assertThatThrownBy(() -> training.learningRate(3)).hasMessageContaining("from 0 to 2");
      assertThatThrownBy(() -> training.setLearningRate(0, -1))
          .hasMessageContaining("learningRate");
    }
    try (FusedTraining _ = FusedTraining.attach(restored)) {
      fit(restored, 2, 4);
    }
    assertThat(weights(restored)).isEqualTo(weights(network));
  }

  @Test
  void refusesAnotherRuleWhileAttached() {
    MultiLayerNetwork network = perceptron(adam(0.01));
    try (FusedTraining _ = FusedTraining.attach(network)) {
      ((BaseLayer) network.getLayer(1).conf().getLayer())
          .setIUpdater(DescentUpdater.of(Rule.adamax(0.01)));
      assertThatThrownBy(() -> fit(network, 0, 1))
          .hasMessageContainingAll("'1_W'", "only the rate may change");
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"FULL", "BF16"})
  void aCloneAndANetworkWithTheSameUpdaterTrainUnattached(Storage storage) {
    DescentUpdater shared = nesterov();
    MultiLayerNetwork[] networks = new MultiLayerNetwork[3];
    for (int i = 0; i < networks.length; i++) {
      var updater = i < 2 ? shared : stockNesterov();
      networks[i] =
          network(
              base(updater),
              dense(IN, 1000).updater(updater).build(),
              output(1000).updater(updater).build());
    }
    fit(networks[2], 0, 2);
    try (FusedTraining _ = FusedTraining.attach(networks[0], b -> b.storage(storage))) {
      for (MultiLayerNetwork other : List.of(networks[0].clone(), networks[1])) {
        fit(other, 0, 2);
        assertClose(other, networks[2]);
      }
      try (FusedTraining _ = FusedTraining.attach(networks[1])) {
        fit(networks[1], 2, 3);
      }
      fit(networks[0], 0, 1);
    }
  }

  /** DL4J lists such a layer's bias last and stores it first, so its own blocks miss the arrays. */
  @ParameterizedTest
  @ValueSource(doubles = {0.01, 0.03})
  void givesTheBiasOfADepthwiseOrSeparableConvolutionItsOwnUpdater(double biasRate)
      throws IOException {
    MultiLayerNetwork network =
        network(
            base(adam(0.01))
                .biasUpdater(adam(biasRate))
                .list(
                    new SeparableConvolution2D.Builder(2, 2).nOut(2).hasBias(true).build(),
                    new DepthwiseConvolution2D.Builder(2, 2).depthMultiplier(2).build(),
                    new OutputLayer.Builder(LossFunction.MSE).nOut(OUT).build())
                .setInputType(InputType.convolutional(4, 4, 2)));
    var before = network.clone().paramTable();
    INDArray images = gaussian(0, 4, 2, 4, 4);
    INDArray labels = gaussian(1, 4, OUT);
    try (FusedTraining training = FusedTraining.attach(network)) {
      network.fit(images, labels);
      // Adam's first step moves each element by the rate.
      before.forEach(
          (name, start) ->
              assertThat(floats(Transforms.abs(start.sub(network.getParam(name)))))
                  .as(name)
                  .usingComparatorWithPrecision(1e-4f)
                  .containsOnly(name.endsWith("_b") ? (float) biasRate : 0.01f));
      List<float[]> moments = moments(training, before.keySet());
      network.setLearningRate(0.02);
      assertThat(moments(training, before.keySet())).containsExactlyElementsOf(moments);
      try (FusedTraining restored = FusedTraining.attach(saveAndRestore(network))) {
        assertThat(moments(restored, before.keySet())).containsExactlyElementsOf(moments);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void followsTransferLearningHelper(boolean freezesFirst) throws IOException {
    MultiLayerNetwork network = perceptron(base(adam(0.01)).l1(0.01));
    Layer first = network.getLayer(0);
    if (freezesFirst) {
      new TransferLearningHelper(network, 0);
    }
    try (FusedTraining training = FusedTraining.attach(network)) {
      fit(network, 0, 2);
      if (!freezesFirst) {
        new TransferLearningHelper(network, 0);
      }
      float[] frozen = floats(first.params());
      network.setLearningRate(0.02);
      fit(network, 2, 4);
      assertThat(floats(first.params())).isEqualTo(frozen);
      network.getLayers()[0] = first;
      fit(network, 4, 5);
      assertThat(floats(first.params())).isNotEqualTo(frozen);
      assertThat(training.stepCount("0_W")).isEqualTo(freezesFirst ? 1 : 3);
      assertThat(training.stepCount("1_W")).isEqualTo(5);
      network.getLayers()[0] = new FrozenLayer(first);
    }
    assertThat(saveAndRestore(network).getUpdater().getStateViewArray())
        .isEqualTo(network.getUpdater().getStateViewArray());
    float[] frozen = floats(first.params());
    fit(network, 5, 6);
    assertThat(floats(first.params())).isEqualTo(frozen);
  }

  @Test
  void followsTransferLearningHelperOnAGraph() throws IOException {
    ComputationGraph graph =
        new ComputationGraph(
            base(DescentUpdater.of(Rule.adamW(0.01)))
                .graphBuilder()
                .addInputs("in")
                .addLayer("stem", dense(IN, HIDDEN).build(), "in")
                .addLayer("middle", dense(HIDDEN, HIDDEN).build(), "stem")
                .addLayer("out", output(HIDDEN).build(), "middle")
                .setOutputs("out")
                .build());
    graph.init();
    try (FusedTraining training = FusedTraining.attach(graph)) {
      repeat(0, 2, graph::fit);
      new TransferLearningHelper(graph, "stem");
      float[] frozen = floats(graph.getLayer("stem").params());
      graph.setLearningRate("out", 0.02);
      repeat(2, 4, graph::fit);
      assertThat(floats(graph.getLayer("stem").params())).isEqualTo(frozen);
      assertThat(training.report().learningRates()).containsExactly(0.01, 0.02);
      assertThat(
              ModelSerializer.restoreComputationGraph(saved(graph))
                  .getUpdater()
                  .getStateViewArray())
          .isEqualTo(graph.getUpdater().getStateViewArray());
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void thawsALayerThatTheConfigurationFreezes(boolean hasRule) throws IOException {
    MultiLayerNetwork network =
        new TransferLearning.Builder(
                network(
                    base(adam(0.01)),
                    dense(IN, HIDDEN).updater(hasRule ? adam(0.01) : new Adam()).build(),
                    output(HIDDEN).build()))
            .fineTuneConfiguration(new FineTuneConfiguration.Builder().build())
            .setFeatureExtractor(0)
            .build();
    try (FusedTraining training = FusedTraining.attach(network)) {
      fit(network, 0, 2);
      network.getLayers()[0] = ((FrozenLayer) network.getLayer(0)).getInsideLayer();
      if (!hasRule) {
        assertThatThrownBy(() -> fit(network, 2, 3))
            .hasMessageContaining("'0_W': its updater is Adam");
        return;
      }
      fit(network, 2, 3);
      assertThat(training.stepCount("0_W")).isEqualTo(1);
      assertThat(training.stateBytes()).isPositive();
      assertThat(saveAndRestore(network).getUpdater().getStateViewArray())
          .isEqualTo(network.getUpdater().getStateViewArray());
    }
  }

  private static List<float[]> moments(FusedTraining training, Iterable<String> names) {
    List<float[]> moments = new ArrayList<>();
    names.forEach(
        name -> training.state(name).values().forEach(t -> moments.add(t.toFloatArray())));
    return moments;
  }
}
