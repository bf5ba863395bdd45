package dev.descent.benchmarks.djl;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.Trainer;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.optimizer.Sgd;
import ai.djl.training.tracker.Tracker;
import dev.descent.Rule;
import dev.descent.djl.DescentOptimizer;
import dev.descent.djl.DescentTrainer;

/** A way to take an Adam step. */
enum Route {
  STOCK("DJL's Adam"),
  DROP_IN("Drop-in"),
  ATTACHED("Drop-in, attached"),
  FUSED("DescentTrainer"),
  /** The least that any optimizer in DJL's own trainer can take: its copies of the gradients. */
  NOTHING("An optimizer that does nothing");

  static final float RATE = 1e-5f;

  final String label;

  Route(String label) {
    this.label = label;
  }

  Trainer newTrainer(Model model, DefaultTrainingConfig config) {
    config.optOptimizer(
        switch (this) {
          case STOCK -> Optimizer.adam().optLearningRateTracker(Tracker.fixed(RATE)).build();
          case DROP_IN, FUSED -> DescentOptimizer.of(Rule.adam(RATE));
          case ATTACHED -> DescentOptimizer.of(Rule.adam(RATE)).attach(model);
          case NOTHING -> new Idle(Optimizer.sgd());
        });
    return this == FUSED ? new DescentTrainer(model, config) : model.newTrainer(config);
  }

  private static final class Idle extends Optimizer {
    Idle(Sgd.Builder defaults) {
      super(defaults);
    }

    @Override
    public void update(String parameterId, NDArray weight, NDArray grad) {}
  }
}
