package dev.descent.dl4j;

import static dev.descent.dl4j.Fixtures.HIDDEN;
import static dev.descent.dl4j.Fixtures.IN;
import static dev.descent.dl4j.Fixtures.OUT;
import static dev.descent.dl4j.Fixtures.assertClose;
import static dev.descent.dl4j.Fixtures.base;
import static dev.descent.dl4j.Fixtures.dense;
import static dev.descent.dl4j.Fixtures.fit;
import static dev.descent.dl4j.Fixtures.gaussian;
import static dev.descent.dl4j.Fixtures.nesterov;
import static dev.descent.dl4j.Fixtures.network;
import static dev.descent.dl4j.Fixtures.output;
import static dev.descent.dl4j.Fixtures.perceptron;
import static dev.descent.dl4j.Fixtures.repeat;
import static dev.descent.dl4j.Fixtures.saved;
import static dev.descent.dl4j.Fixtures.stockNesterov;
import static dev.descent.dl4j.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Named.named;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import dev.descent.Rule;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.deeplearning4j.nn.api.OptimizationAlgorithm;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.constraint.MaxNormConstraint;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.CenterLossOutputLayer;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.Deconvolution2D;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.DepthwiseConvolution2D;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.PReLULayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.SelfAttentionLayer;
import org.deeplearning4j.nn.conf.layers.SeparableConvolution2D;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.deeplearning4j.nn.conf.layers.variational.VariationalAutoencoder;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.transferlearning.FineTuneConfiguration;
import org.deeplearning4j.nn.transferlearning.TransferLearning;
import org.deeplearning4j.optimize.solvers.accumulation.BasicGradientsAccumulator;
import org.deeplearning4j.util.ModelSerializer;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.learning.regularization.L2Regularization;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.nd4j.linalg.schedule.ExponentialSchedule;
import org.nd4j.linalg.schedule.ISchedule;
import org.nd4j.linalg.schedule.ScheduleType;

/** Whatever a network's configuration asks for, fused training does as DL4J does, or refuses. */
class FusedConfigurationTest {
  private static Named<UnaryOperator<NeuralNetConfiguration.Builder>> setting(
      String name, UnaryOperator<NeuralNetConfiguration.Builder> change) {
    return named(name, change);
  }

  static Stream<Named<UnaryOperator<NeuralNetConfiguration.Builder>>> settings() {
    ISchedule fading = new ExponentialSchedule(ScheduleType.ITERATION, 0.3, 0.7);
    Stream<Named<UnaryOperator<NeuralNetConfiguration.Builder>>> normalizations =
        Stream.of(GradientNormalization.values())
            .filter(kind -> kind != GradientNormalization.None)
            .map(
                kind ->
                    setting(
                        kind + " and l2",
                        b ->
                            b.gradientNormalization(kind)
                                .gradientNormalizationThreshold(0.1)
                                .l2(0.1)));
    return Stream.concat(
        normalizations,
        Stream.of(
            setting("l2", b -> b.l2(0.1)),
            setting("l2 on biases", b -> b.l2Bias(0.1).biasInit(0.5)),
            setting("l1 and l2", b -> b.l1(0.02).l2(0.1)),
            setting(
                "scheduled l2",
                b -> b.regularization(new ArrayList<>(List.of(new L2Regularization(fading))))),
            setting("sums, not means", b -> b.miniBatch(false)),
            setting("a constraint", b -> b.constrainWeights(new MaxNormConstraint(0.5, 0))),
            setting("biases without a rule", b -> b.biasUpdater(new NoOp()))));
  }

  @ParameterizedTest
  @MethodSource("settings")
  void honours(UnaryOperator<NeuralNetConfiguration.Builder> setting) {
    Function<NeuralNetConfiguration.Builder, MultiLayerNetwork> normalizing =
        base ->
            network(
                base,
                dense(IN, HIDDEN).build(),
                new BatchNormalization.Builder().nIn(HIDDEN).nOut(HIDDEN).build(),
                output(HIDDEN).build());
    MultiLayerNetwork fused =
        assertFollowsStock(
            updater -> normalizing.apply(setting.apply(base(updater))), n -> fit(n, 0, 4));
    MultiLayerNetwork plain = normalizing.apply(base(stockNesterov()));
    fit(plain, 0, 4);
    assertThat(fused.params().distance1(plain.params())).isGreaterThan(1e-2);
  }

  static Stream<Arguments> decoupled() {
    return Stream.of(
        arguments(new Sgd(0.1), Rule.sgd(0.1)),
        arguments(new Adam(0.01, 0.9, 0.999, 1e-15), Rule.adam(0.01).withEpsilon(1e-15)));
  }

  @ParameterizedTest
  @MethodSource("decoupled")
  void foldsWeightDecayIntoTheRule(IUpdater stock, Rule rule) {
    MultiLayerNetwork expected = perceptron(base(stock).weightDecay(0.5));
    MultiLayerNetwork fused = perceptron(base(DescentUpdater.of(rule)).weightDecay(0.5));
    try (FusedTraining _ = FusedTraining.attach(fused)) {
      fit(expected, 0, 5);
      fit(fused, 0, 5);
    }
    assertClose(fused, expected);
  }

  @Test
  void givesEachLayerAndBiasItsOwnRate() {
    assertFollowsStock(
        updater ->
            network(
                base(updater).biasUpdater(at(updater, 0.01)),
                dense(IN, HIDDEN).updater(at(updater, 0.2)).build(),
                output(HIDDEN).build()),
        network -> fit(network, 0, 5));
  }

  @Test
  void seesARateSetOnTheUpdaterItself() {
    assertFollowsStock(
        updater -> network(base(updater), output(IN).build()),
        network -> {
          fit(network, 0, 2);
          network.getLayer(0).getConfig().getUpdaterByParam("W").setLrAndSchedule(0.2, null);
          fit(network, 2, 4);
        });
  }

  @Test
  void trainsConvolutionsAndMovesCentersAndStatistics() {
    assertFollowsStock(
        updater ->
            network(
                base(updater)
                    .list(
                        new ConvolutionLayer.Builder(2, 2).nOut(3).build(),
                        new BatchNormalization.Builder().useLogStd(false).build(),
                        new SeparableConvolution2D.Builder(2, 2).nOut(2).build(),
                        new DepthwiseConvolution2D.Builder(2, 2).depthMultiplier(2).build(),
                        new Deconvolution2D.Builder(2, 2).nOut(2).build(),
                        new DenseLayer.Builder().nOut(4).hasLayerNorm(true).build(),
                        new PReLULayer.Builder().inputShape(4).build(),
                        new CenterLossOutputLayer.Builder(LossFunction.MCXENT)
                            .activation(Activation.SOFTMAX)
                            .nOut(OUT)
                            .build())
                    .setInputType(InputType.convolutional(5, 5, 2))),
        network -> {
          for (int i = 0; i < 3; i++) {
            network.fit(gaussian(i, OUT, 2, 5, 5), Nd4j.eye(OUT));
          }
        });
  }

  @Test
  void trainsRecurrentAndSameDiffLayers() {
    assertFollowsStock(
        updater ->
            network(
                base(updater)
                    .list(
                        new Bidirectional(new LSTM.Builder().nOut(3).build()),
                        new SelfAttentionLayer.Builder()
                            .nOut(4)
                            .nHeads(2)
                            .projectInput(true)
                            .build(),
                        recurrentOutput())
                    .setInputType(InputType.recurrent(IN))),
        FusedConfigurationTest::fitSeries);
  }

  @Test
  void stepsOnceForEachPieceOfTruncatedBackpropagation() {
    MultiLayerNetwork fused =
        assertFollowsStock(
            updater ->
                network(
                    base(updater)
                        .list(new SimpleRnn.Builder().nOut(4).build(), recurrentOutput())
                        .backpropType(BackpropType.TruncatedBPTT)
                        .tBPTTLength(2)
                        .setInputType(InputType.recurrent(IN))),
            FusedConfigurationTest::fitSeries);
    assertThat(fused.getIterationCount()).isEqualTo(6);
  }

  @Test
  void leavesFrozenAndPretrainingVariablesAlone() {
    MultiLayerNetwork network =
        network(
            base(DescentUpdater.of(Rule.adamW(0.1))),
            dense(IN, HIDDEN).build(),
            new FrozenLayer(dense(HIDDEN, HIDDEN).build()),
            new VariationalAutoencoder.Builder().nIn(HIDDEN).nOut(HIDDEN).build(),
            new FrozenLayerWithBackprop(dense(HIDDEN, HIDDEN).build()),
            output(HIDDEN).build());
    Map<String, INDArray> before = network.clone().paramTable();
    try (FusedTraining _ = FusedTraining.attach(network)) {
      fit(network, 0, 2);
    }
    assertThat(before.keySet())
        .filteredOn(name -> !before.get(name).equals(network.paramTable().get(name)))
        .containsExactlyInAnyOrder("2_e0W", "2_e0b", "2_pZXMeanW", "2_pZXMeanb", "4_W", "4_b");
  }

  @Test
  void fineTunesAGraphThatWasBuiltWithAnotherUpdater() throws IOException {
    ComputationGraph expected = fineTuned(stockNesterov());
    ComputationGraph fused = fineTuned(nesterov());
    repeat(0, 6, expected::fit);
    try (FusedTraining _ = FusedTraining.attach(fused)) {
      repeat(0, 3, fused::fit);
    }
    ComputationGraph restored = ModelSerializer.restoreComputationGraph(saved(fused));
    try (FusedTraining _ = FusedTraining.attach(restored)) {
      repeat(3, 6, restored::fit);
    }
    assertClose(restored, expected);
    assertThat(restored.getIterationCount()).isEqualTo(6);
  }

  static Stream<Arguments> refusals() {
    return Stream.of(
        arguments(setting("stock", b -> b.biasUpdater(new Adam())), "'0_b': its updater is Adam"),
        arguments(setting("decay", b -> b.weightDecay(0.1)), "'0_W': WeightDecay"),
        arguments(
            setting(
                "decay without the rate",
                b -> b.updater(DescentUpdater.of(Rule.adam(1))).weightDecay(0.1, false)),
            "applyLR=false"),
        arguments(
            setting("Muon", b -> b.updater(DescentUpdater.of(Rule.muon(1)))),
            "'0_b': Muon needs a matrix"),
        arguments(setting("double", b -> b.dataType(DataType.DOUBLE)), "DOUBLE"),
        arguments(
            setting("L-BFGS", b -> b.optimizationAlgo(OptimizationAlgorithm.LBFGS)), "LBFGS"));
  }

  @ParameterizedTest
  @MethodSource("refusals")
  void refuses(UnaryOperator<NeuralNetConfiguration.Builder> setting, String message) {
    MultiLayerNetwork network = perceptron(setting.apply(base(nesterov())));
    assertThatThrownBy(() -> FusedTraining.attach(network))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining(message);
  }

  @Test
  void refusesAnAccumulator() {
    MultiLayerNetwork network = perceptron(nesterov());
    try (FusedTraining _ = FusedTraining.attach(network)) {
      network.setGradientsAccumulator(new BasicGradientsAccumulator(1));
      assertThatThrownBy(() -> fit(network, 0, 1)).hasMessageContaining("GradientsAccumulator");
    }
  }

  private static MultiLayerNetwork assertFollowsStock(
      Function<IUpdater, MultiLayerNetwork> build, Consumer<MultiLayerNetwork> train) {
    MultiLayerNetwork expected = build.apply(stockNesterov());
    MultiLayerNetwork fused = build.apply(nesterov());
    float[] before = weights(fused);
    train.accept(expected);
    try (FusedTraining _ = FusedTraining.attach(fused)) {
      train.accept(fused);
    }
    assertClose(fused, expected);
    assertThat(weights(fused)).isNotEqualTo(before);
    return fused;
  }

  private static IUpdater at(IUpdater updater, double rate) {
    IUpdater copy = updater.clone();
    copy.setLrAndSchedule(rate, null);
    return copy;
  }

  private static RnnOutputLayer recurrentOutput() {
    return new RnnOutputLayer.Builder(LossFunction.MSE).nOut(OUT).build();
  }

  private static void fitSeries(MultiLayerNetwork network) {
    for (int i = 0; i < 2; i++) {
      network.fit(gaussian(i, 4, IN, 6), gaussian(9 + i, 4, OUT, 6));
    }
  }

  private static ComputationGraph fineTuned(IUpdater updater) {
    ComputationGraph pretrained =
        new ComputationGraph(
            base(new Adam())
                .l2(0.05)
                .graphBuilder()
                .addInputs("in")
                .addLayer("stem", dense(IN, HIDDEN).build(), "in")
                .addLayer("left_arm", dense(HIDDEN, 2).build(), "stem")
                .addLayer("right_arm", new BatchNormalization.Builder().build(), "stem")
                .addVertex("both", new MergeVertex(), "left_arm", "right_arm")
                .addLayer("out", output(2 + HIDDEN).build(), "both")
                .setOutputs("out")
                .setInputTypes(InputType.feedForward(IN))
                .build());
    pretrained.init();
    return new TransferLearning.GraphBuilder(pretrained)
        .fineTuneConfiguration(new FineTuneConfiguration.Builder().updater(updater).build())
        .setFeatureExtractor("stem")
        .build();
  }
}
