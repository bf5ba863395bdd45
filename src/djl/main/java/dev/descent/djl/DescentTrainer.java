package dev.descent.djl;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.types.Shape;
import ai.djl.pytorch.engine.PtNDManager;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.Trainer;
import ai.djl.training.TrainingConfig;
import java.util.Arrays;

/**
 * A {@code Trainer} whose step updates the whole model at once, straight from autograd's gradients.
 * DJL's own copies each gradient first.
 *
 * <pre>{@code
 * config.optOptimizer(DescentOptimizer.of(Rule.adamW(3e-4)));
 * Trainer trainer = new DescentTrainer(model, config);  // for model.newTrainer(config)
 * }</pre>
 */
public final class DescentTrainer extends Trainer {
  private final DescentOptimizer optimizer;

  /**
   * Prepares the model as {@code model.newTrainer(config)} does, and {@linkplain
   * DescentOptimizer#attach attaches} the optimizer to it.
   *
   * @throws IllegalArgumentException unless the configuration has a {@link DescentOptimizer} and
   *     the model's own device alone, and the engine is PyTorch
   */
  public DescentTrainer(Model model, TrainingConfig config) {
    // Before super, which calls the listeners.
    optimizer = prepare(model, config);
    super(model, config);
  }

  @Override
  public void initialize(Shape... shapes) {
    super.initialize(shapes);
    optimizer.blocksChanged();
  }

  /**
   * Updates each parameter that has a new gradient, and zeroes those gradients.
   *
   * @throws IllegalStateException if there has been no backward pass since the last step, or a
   *     parameter is closed
   */
  @Override
  public void step() {
    long begin = System.nanoTime();
    optimizer.step();
    addMetric("step", begin);
  }

  /** Also throws any fault not yet reported. The optimizer stays open until the model closes. */
  @Override
  public void close() {
    super.close();
    optimizer.synchronizeIfOpen();
  }

  private static DescentOptimizer prepare(Model model, TrainingConfig config) {
    if (!(config.getOptimizer() instanceof DescentOptimizer optimizer)) {
      throw new IllegalArgumentException(
          "The configuration needs optOptimizer(DescentOptimizer.of(rule)), but has "
              + config.getOptimizer());
    }
    if (!(model.getNDManager() instanceof PtNDManager)) {
      throw new IllegalArgumentException(
          "The model '%s' is not on the PyTorch engine, which is the one that Descent supports"
              .formatted(model.getName()));
    }
    Device[] devices = config.getDevices();
    Device own = model.getNDManager().getDevice();
    if (devices.length != 1 || !devices[0].equals(own)) {
      throw new IllegalArgumentException(
          "The model '%s' is on %s and the configuration has %s, so DJL would train copies."
                  .formatted(model.getName(), own, Arrays.toString(devices))
              + " Give it the model's device alone, with optDevices");
    }
    // Only newTrainer knows whether the model was loaded, and so whether to unfreeze it.
    DefaultTrainingConfig silent =
        new DefaultTrainingConfig(config.getLossFunction()).optDevices(devices);
    config.getInitializers().forEach(pair -> silent.optInitializer(pair.getKey(), pair.getValue()));
    try {
      model.newTrainer(silent).close();
    } catch (EngineException e) {
      if (!String.valueOf(e.getMessage()).contains("inference tensor")) {
        throw e;
      }
      throw new IllegalArgumentException(
          "The model '%s' was loaded for inference. Load it with the option trainParam set to true"
              .formatted(model.getName()),
          e);
    }
    return optimizer.attach(model);
  }
}
