package dev.descent.dl4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.descent.Rule;
import dev.descent.contract.RuleTable;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Small seeded networks and batches. */
final class Fixtures {
  static final int IN = 5;
  static final int HIDDEN = 7;
  static final int OUT = 3;

  private Fixtures() {}

  static List<Rule> rules() {
    return RuleTable.rows().stream().map(RuleTable.Row::rule).toList();
  }

  /** DL4J's form of {@link #nesterov}. Unlike Adam, it shows a gradient of the wrong scale. */
  static IUpdater stockNesterov() {
    return new Nesterovs(0.05, 0.9);
  }

  static DescentUpdater nesterov() {
    return DescentUpdater.of(Rule.nesterov(0.05).withLearningRateInVelocity());
  }

  static NeuralNetConfiguration.Builder base(IUpdater updater) {
    return new NeuralNetConfiguration.Builder()
        .seed(1)
        .activation(Activation.TANH)
        .updater(updater);
  }

  static DenseLayer.Builder dense(int in, int out) {
    return new DenseLayer.Builder().nIn(in).nOut(out);
  }

  static OutputLayer.Builder output(int in) {
    return new OutputLayer.Builder(LossFunction.MSE)
        .activation(Activation.IDENTITY)
        .nIn(in)
        .nOut(OUT);
  }

  static MultiLayerNetwork network(NeuralNetConfiguration.Builder base, Layer... layers) {
    return network(base.list(layers));
  }

  static MultiLayerNetwork network(MultiLayerConfiguration.Builder list) {
    MultiLayerNetwork network = new MultiLayerNetwork(list.build());
    network.init();
    return network;
  }

  static MultiLayerNetwork perceptron(NeuralNetConfiguration.Builder base) {
    return network(base, dense(IN, HIDDEN).build(), output(HIDDEN).build());
  }

  static MultiLayerNetwork perceptron(IUpdater updater) {
    return perceptron(base(updater));
  }

  static INDArray gaussian(long seed, long... shape) {
    Random random = new Random(seed);
    float[] values = new float[(int) Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) random.nextGaussian();
    }
    return Nd4j.createFromArray(values).reshape(shape);
  }

  /** The size changes from batch to batch, as it does at the end of an epoch. */
  static DataSet batch(int index) {
    int size = 8 - index % 3;
    return new DataSet(gaussian(index, size, IN), gaussian(-1 - index, size, OUT));
  }

  static DataSet poisoned() {
    DataSet batch = batch(0);
    batch.getFeatures().putScalar(0, Float.NaN);
    return batch;
  }

  static void fit(MultiLayerNetwork network, int from, int to) {
    repeat(from, to, network::fit);
  }

  static void repeat(int from, int to, Consumer<DataSet> fit) {
    for (int i = from; i < to; i++) {
      fit.accept(batch(i));
    }
  }

  static float[] weights(Model model) {
    return floats(model.params());
  }

  static float[] floats(INDArray array) {
    return array.castTo(DataType.FLOAT).dup('c').data().asFloat();
  }

  static void assertClose(Model actual, Model expected) {
    assertThat(weights(actual)).containsExactly(weights(expected), within(2e-5f));
  }

  static MultiLayerNetwork saveAndRestore(MultiLayerNetwork network) throws IOException {
    return ModelSerializer.restoreMultiLayerNetwork(saved(network));
  }

  static ByteArrayInputStream saved(Model model) throws IOException {
    ByteArrayOutputStream file = new ByteArrayOutputStream();
    ModelSerializer.writeModel(model, file, true);
    return new ByteArrayInputStream(file.toByteArray());
  }
}
