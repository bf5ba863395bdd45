package dev.descent.benchmarks.adapters;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.benchmarks.adapters.Race.Entrant;
import dev.descent.dl4j.DescentUpdater;
import dev.descent.dl4j.FusedTraining;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Adam in DL4J: its own updater, the drop-in, fused training and core's step alone. */
public final class Dl4jTimings {
  private Dl4jTimings() {}

  /** Takes the name of the model to time. */
  public static void main(String[] arguments) {
    System.out.println("Threads: " + Nd4j.getEnvironment().maxMasterThreads());
    time(Stack.named(arguments[0]));
  }

  private static void time(Stack stack) {
    DataSet batch =
        new DataSet(
            Nd4j.randn(DataType.FLOAT, Stack.BATCH, stack.width),
            Nd4j.randn(DataType.FLOAT, Stack.BATCH, stack.width));
    DescentUpdater adam = DescentUpdater.of(Rule.adam(Stack.RATE));
    MultiLayerNetwork stock = build(stack, new Adam(Stack.RATE), batch);
    MultiLayerNetwork dropIn = build(stack, adam, batch);
    MultiLayerNetwork fused = build(stack, adam, batch);
    try (FusedTraining training = FusedTraining.attach(fused);
        INDArray gradient = fused.getGradientsViewArray().dup();
        Device device = Device.cpu(Nd4j.getEnvironment().maxMasterThreads())) {
      MultiLayerNetwork bare = build(stack, adam, batch);
      Optimizer core = coreOptimizer(device, bare);
      Race.run(
          stack + ", the update",
          new Entrant("DL4J", refill(stock, gradient), () -> update(stock)),
          new Entrant("drop-in", refill(dropIn, gradient), () -> update(dropIn)),
          new Entrant("fused", refill(fused, gradient), () -> training.step(Stack.BATCH)),
          new Entrant("core alone", refill(bare, gradient), core::step));
      Race.run(
          stack + ", the whole of fit",
          new Entrant("DL4J", () -> stock.fit(batch)),
          new Entrant("drop-in", () -> dropIn.fit(batch)),
          new Entrant("fused", () -> fused.fit(batch)));
    }
  }

  /** Returns core's optimizer on a network's arrays, with no adapter in between. */
  private static Optimizer coreOptimizer(Device device, MultiLayerNetwork network) {
    Tensor weights = wrap(device, network.params());
    Tensor gradients = wrap(device, network.getGradientsViewArray());
    List<Parameter> parameters = new ArrayList<>();
    long offset = 0;
    for (INDArray variable : network.paramTable().values()) {
      long size = variable.length();
      parameters.add(
          new Parameter("p" + offset, weights.slice(offset, size), gradients.slice(offset, size)));
      offset += size;
    }
    return Optimizer.builder(device)
        .add(Rule.adam(Stack.RATE), parameters)
        .gradientScale(1.0 / Stack.BATCH)
        .build();
  }

  private static Tensor wrap(Device device, INDArray array) {
    MemorySegment start = MemorySegment.ofAddress(array.data().addressPointer().address());
    return device.wrap(start.reinterpret(Float.BYTES * array.length()), DType.F32, array.length());
  }

  /** DL4J's update overwrites the gradient. */
  private static Runnable refill(MultiLayerNetwork network, INDArray gradient) {
    return () -> network.getGradientsViewArray().assign(gradient);
  }

  /** What DL4J's solver does after the backward pass. */
  private static void update(MultiLayerNetwork network) {
    network
        .getOptimizer()
        .updateGradientAccordingToParams(
            network.gradient(), network, Stack.BATCH, LayerWorkspaceMgr.noWorkspacesImmutable());
    INDArray update = network.gradient().gradient();
    network.params().subi(update.reshape(update.length()));
    BaseOptimizer.incrementIterationCount(network, 1);
    BaseOptimizer.applyConstraints(network);
  }

  private static MultiLayerNetwork build(Stack stack, IUpdater updater, DataSet batch) {
    NeuralNetConfiguration.ListBuilder layers =
        new NeuralNetConfiguration.Builder()
            .weightInit(WeightInit.IDENTITY)
            .activation(Activation.IDENTITY)
            .updater(updater)
            .list();
    for (int i = 1; i < stack.layers; i++) {
      layers.layer(new DenseLayer.Builder().nIn(stack.width).nOut(stack.width).build());
    }
    layers.layer(
        new OutputLayer.Builder(LossFunction.MSE)
            .activation(Activation.IDENTITY)
            .nIn(stack.width)
            .nOut(stack.width)
            .build());
    MultiLayerNetwork network = new MultiLayerNetwork(layers.build());
    network.init();
    network.setInput(batch.getFeatures());
    network.setLabels(batch.getLabels());
    network.computeGradientAndScore();
    return network;
  }
}
