package dev.descent.benchmarks.adapters;

import dev.descent.Rule;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.dl4j.DescentUpdater;
import dev.descent.dl4j.FusedTraining;
import java.util.List;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** DL4J on ND4J's CPU back end. An iteration is a call of {@code fit}. */
public final class Dl4j implements Framework {
  /** Runs the suite. */
  public static void main(String[] words) {
    System.exit(Runner.run(new AdapterSuite(new Dl4j()), words));
  }

  @Override
  public String name() {
    return "dl4j";
  }

  @Override
  public String about() {
    return "DL4J, " + variable("OMP_WAIT_POLICY") + ", " + variable("OPENBLAS_THREAD_TIMEOUT");
  }

  @Override
  public int threads() {
    return Nd4j.getEnvironment().maxMasterThreads();
  }

  @Override
  public boolean zeroesGradients() {
    return false;
  }

  @Override
  public List<TrainingLoop> loops(Workload workload) {
    DescentUpdater descent = DescentUpdater.of(Rule.adam(Workload.RATE));
    return List.of(
        new Loop("adam", workload, new Adam(Workload.RATE), false),
        new Loop("drop-in", workload, descent, false),
        new Loop("fused", workload, descent, true));
  }

  private static String variable(String name) {
    return name + "=" + System.getenv().getOrDefault(name, "(unset)");
  }

  private static final class Loop implements TrainingLoop {
    private final String name;
    private final DataSet batch;
    private final MultiLayerNetwork network;
    private final INDArray gradient;
    private final @Nullable FusedTraining training;

    Loop(String name, Workload workload, IUpdater updater, boolean fused) {
      this.name = name;
      batch =
          new DataSet(
              Nd4j.randn(DataType.FLOAT, Workload.BATCH, workload.width),
              Nd4j.randn(DataType.FLOAT, Workload.BATCH, workload.width));
      network = network(workload, updater);
      network.setInput(batch.getFeatures());
      network.setLabels(batch.getLabels());
      network.computeGradientAndScore();
      gradient = network.getGradientsViewArray().dup();
      training = fused ? FusedTraining.attach(network) : null;
    }

    @Override
    public String name() {
      return name;
    }

    /** Puts back the first gradient, which DL4J's update overwrites. */
    @Override
    public void backward() {
      network.getGradientsViewArray().assign(gradient);
    }

    /** Does what DL4J's solver does after the backward pass. */
    @Override
    public void step() {
      if (training != null) {
        training.step(Workload.BATCH);
        return;
      }
      network
          .getOptimizer()
          .updateGradientAccordingToParams(
              network.gradient(),
              network,
              Workload.BATCH,
              LayerWorkspaceMgr.noWorkspacesImmutable());
      INDArray update = network.gradient().gradient();
      network.params().subi(update.reshape(update.length()));
      BaseOptimizer.incrementIterationCount(network, 1);
      BaseOptimizer.applyConstraints(network);
    }

    @Override
    public void iterate() {
      network.fit(batch);
    }

    @Override
    public void close() {
      if (training != null) {
        training.close();
      }
      gradient.close();
    }
  }

  private static MultiLayerNetwork network(Workload workload, IUpdater updater) {
    NeuralNetConfiguration.ListBuilder layers =
        new NeuralNetConfiguration.Builder()
            .weightInit(WeightInit.IDENTITY)
            .activation(Activation.IDENTITY)
            .updater(updater)
            .list();
    for (int i = 1; i < workload.layers; i++) {
      layers.layer(new DenseLayer.Builder().nIn(workload.width).nOut(workload.width).build());
    }
    layers.layer(
        new OutputLayer.Builder(LossFunction.MSE)
            .activation(Activation.IDENTITY)
            .nIn(workload.width)
            .nOut(workload.width)
            .build());
    MultiLayerNetwork network = new MultiLayerNetwork(layers.build());
    network.init();
    return network;
  }
}
