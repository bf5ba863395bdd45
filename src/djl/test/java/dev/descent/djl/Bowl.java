package dev.descent.djl;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.AbstractBlock;
import ai.djl.nn.Parameter;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.util.PairList;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Function;

/** A model of bare parameters. Its loss is ½ Σθ², so that each gradient is exactly its weight. */
final class Bowl implements AutoCloseable {
  final Model model;
  final Map<String, Parameter> parameters = new LinkedHashMap<>();
  Trainer trainer;

  Bowl() {
    this(Device.cpu());
  }

  Bowl(Device device) {
    model = Model.newInstance("bowl", device);
  }

  static float[] start(long size) {
    float[] values = new float[(int) size];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) Math.cos(i + values.length);
    }
    return values;
  }

  static DefaultTrainingConfig config(Optimizer optimizer) {
    return new DefaultTrainingConfig(Loss.l2Loss())
        .optOptimizer(optimizer)
        .optDevices(new Device[] {Device.cpu()});
  }

  Bowl with(String name, long... shape) {
    return with(name, manager -> manager.create(start(new Shape(shape).size()), new Shape(shape)));
  }

  Bowl withOne(String name) {
    return with(name, manager -> manager.create(new float[] {1}));
  }

  Bowl with(String name, Function<NDManager, NDArray> array) {
    parameters.put(
        name,
        Parameter.builder()
            .setName(name)
            .setType(Parameter.Type.WEIGHT)
            .optArray(array.apply(model.getNDManager()))
            .build());
    return this;
  }

  Bowl train(Route route, Optimizer optimizer) {
    model.setBlock(new Holder(parameters));
    trainer =
        route.newTrainer(
            model, config(optimizer).optDevices(new Device[] {model.getNDManager().getDevice()}));
    trainer.initialize(new Shape(1));
    return this;
  }

  NDArray array(String name) {
    return parameters.get(name).getArray();
  }

  float[] values(String name) {
    try (NDScope _ = new NDScope()) {
      return array(name).toFloatArray();
    }
  }

  float[] gradient(String name) {
    try (NDScope _ = new NDScope()) {
      return array(name).getGradient().toFloatArray();
    }
  }

  void backward(String name, Function<NDArray, NDArray> loss) {
    try (NDScope _ = new NDScope();
        GradientCollector collector = trainer.newGradientCollector()) {
      collector.backward(loss.apply(array(name)));
    }
  }

  void zeroGradients() {
    try (NDScope _ = new NDScope();
        GradientCollector collector = trainer.newGradientCollector()) {
      collector.zeroGradients();
    }
  }

  /** Takes a step in which only these parameters have a part in the loss. */
  void step(String... names) {
    for (String name : names) {
      backward(name, weight -> weight.mul(weight).sum().mul(0.5f));
    }
    trainer.step();
  }

  @Override
  public void close() {
    try (model) {
      if (trainer != null) {
        trainer.close();
      }
    }
  }

  private static final class Holder extends AbstractBlock {
    Holder(Map<String, Parameter> all) {
      parameters.putAll(all);
    }

    @Override
    protected NDList forwardInternal(
        ParameterStore store, NDList inputs, boolean training, PairList<String, Object> options) {
      return inputs;
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
      return inputShapes;
    }
  }
}
