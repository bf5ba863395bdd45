package dev.descent.benchmarks.djl;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.initializer.NormalInitializer;
import ai.djl.training.loss.Loss;
import java.util.ArrayList;
import java.util.List;

/** A model of its own that trains through one route, and its timings. */
final class Contender implements AutoCloseable {
  final Route route;
  private final Model model;
  private final Trainer trainer;
  private final Shape batch;
  private final List<Long> steps = new ArrayList<>();
  private final List<Long> iterations = new ArrayList<>();

  Contender(Workload workload, Route route) {
    this.route = route;
    batch = new Shape(Workload.BATCH, workload.width);
    model = Model.newInstance(route.name(), Device.cpu());
    model.setBlock(workload.newBlock());
    DefaultTrainingConfig config =
        new DefaultTrainingConfig(Loss.l2Loss())
            .optDevices(new Device[] {Device.cpu()})
            .optInitializer(new NormalInitializer(0.01f), Parameter.Type.WEIGHT);
    trainer = route.newTrainer(model, config);
    trainer.initialize(batch);
  }

  void iterate(boolean timed) {
    try (NDManager scope = trainer.getManager().newSubManager()) {
      NDList input = new NDList(scope.randomNormal(batch));
      NDList target = new NDList(scope.randomNormal(batch));
      long start = System.nanoTime();
      try (GradientCollector collector = trainer.newGradientCollector()) {
        NDArray loss = trainer.getLoss().evaluate(target, trainer.forward(input, target));
        collector.backward(loss);
      }
      long stepStart = System.nanoTime();
      trainer.step();
      long end = System.nanoTime();
      if (timed) {
        steps.add(end - stepStart);
        iterations.add(end - start);
      }
    }
  }

  List<Shape> shapes() {
    return model.getBlock().getParameters().values().stream().map(Parameter::getShape).toList();
  }

  double stepMillis() {
    return median(steps);
  }

  double iterationMillis() {
    return median(iterations);
  }

  @Override
  public void close() {
    try (model) {
      trainer.close();
    }
  }

  static double median(List<Long> nanos) {
    return nanos.stream().sorted().toList().get(nanos.size() / 2) / 1e6;
  }
}
