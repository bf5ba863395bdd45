package dev.descent.benchmarks.adapters;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.pytorch.jni.JniUtils;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.optimizer.Sgd;
import ai.djl.training.tracker.Tracker;
import dev.descent.Rule;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.djl.DescentOptimizer;
import dev.descent.djl.DescentTrainer;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** DJL on its PyTorch engine. */
public final class Djl implements Framework {
  private enum Kind {
    ADAM,
    /** The least that any optimizer in DJL's own trainer takes: its copies of the gradients. */
    NO_OP,
    DROP_IN,
    ATTACHED,
    FUSED
  }

  /** Runs the suite. */
  public static void main(String[] words) {
    System.setProperty("ai.djl.offline", "true");
    System.setProperty("OPT_OUT_TRACKING", "true");
    System.setProperty("slf4j.internal.verbosity", "ERROR");
    System.exit(Runner.run(new AdapterSuite(new Djl()), words));
  }

  @Override
  public String name() {
    return "djl";
  }

  @Override
  public String about() {
    return "DJL " + Engine.getDjlVersion() + " on LibTorch " + Engine.getInstance().getVersion();
  }

  @Override
  public int threads() {
    return JniUtils.getNumThreads();
  }

  @Override
  public boolean zeroesGradients() {
    return true;
  }

  @Override
  public List<TrainingLoop> loops(Workload workload) {
    return Stream.of(Kind.values()).<TrainingLoop>map(kind -> new Loop(workload, kind)).toList();
  }

  private static final class Loop implements TrainingLoop {
    private final Kind kind;
    private final Shape batch;
    private final Model model;
    private final Trainer trainer;

    Loop(Workload workload, Kind kind) {
      this.kind = kind;
      batch = new Shape(Workload.BATCH, workload.width);
      SequentialBlock layers = new SequentialBlock();
      for (int i = 0; i < workload.layers; i++) {
        layers.add(Linear.builder().setUnits(workload.width).build());
      }
      model = Model.newInstance(kind.name(), Device.cpu());
      model.setBlock(layers);
      DefaultTrainingConfig config =
          new DefaultTrainingConfig(Loss.l2Loss())
              .optDevices(new Device[] {Device.cpu()})
              .optInitializer((manager, _, _) -> manager.eye(workload.width), Parameter.Type.WEIGHT)
              .optOptimizer(optimizer(kind, model));
      trainer = kind == Kind.FUSED ? new DescentTrainer(model, config) : model.newTrainer(config);
      trainer.initialize(batch);
    }

    private static Optimizer optimizer(Kind kind, Model model) {
      Tracker rate = Tracker.fixed((float) Workload.RATE);
      return switch (kind) {
        case ADAM -> Optimizer.adam().optLearningRateTracker(rate).build();
        case NO_OP -> new NoOp(Optimizer.sgd());
        case DROP_IN, FUSED -> DescentOptimizer.of(Rule.adam(Workload.RATE));
        case ATTACHED -> DescentOptimizer.of(Rule.adam(Workload.RATE)).attach(model);
      };
    }

    @Override
    public String name() {
      return kind.name().toLowerCase(Locale.ROOT).replace('_', '-');
    }

    @Override
    public void backward() {
      try (NDManager scope = trainer.getManager().newSubManager();
          GradientCollector collector = trainer.newGradientCollector()) {
        NDList input = new NDList(scope.randomNormal(batch));
        NDList target = new NDList(scope.randomNormal(batch));
        collector.backward(trainer.getLoss().evaluate(target, trainer.forward(input, target)));
      }
    }

    @Override
    public void step() {
      trainer.step();
    }

    @Override
    public void close() {
      try (model) {
        trainer.close();
      }
    }
  }

  private static final class NoOp extends Optimizer {
    NoOp(Sgd.Builder defaults) {
      super(defaults);
    }

    @Override
    public void update(String parameterId, NDArray weight, NDArray grad) {}
  }
}
