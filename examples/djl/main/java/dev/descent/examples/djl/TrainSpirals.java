package dev.descent.examples.djl;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.TrainingConfig;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Dataset;
import ai.djl.training.evaluator.Accuracy;
import ai.djl.training.listener.EvaluatorTrainingListener;
import ai.djl.training.loss.Loss;
import ai.djl.translate.TranslateException;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.djl.DescentOptimizer;
import dev.descent.djl.DescentTrainer;
import java.io.IOException;
import java.util.Locale;
import java.util.Random;

/**
 * Learns which arm of a spiral a point lies on. This is DJL's usual training program, except for
 * the optimizer and the trainer.
 */
public final class TrainSpirals {
  private static final int ARMS = 3;
  private static final int POINTS = 1200;
  private static final int BATCH = 60;
  private static final int EPOCHS = 15;

  private TrainSpirals() {}

  /** Trains, and prints the accuracy on new points. */
  public static void main(String[] args) throws IOException, TranslateException {
    System.out.printf(Locale.ROOT, "Held-out accuracy: %.1f%%%n", 100 * train());
  }

  static float train() throws IOException, TranslateException {
    int steps = EPOCHS * POINTS / BATCH;
    int warmup = steps / 10;
    DescentOptimizer optimizer =
        DescentOptimizer.builder(Rule.adamW(0.02).withWeightDecay(0.01))
            .group(name -> name.endsWith("bias"), Rule.adamW(0.02).withWeightDecay(0))
            .clipNorm(1)
            .schedule(Schedule.cosine(steps - warmup, 0.1).withWarmup(warmup))
            .build();

    try (Model model = Model.newInstance("spirals", Device.cpu())) {
      model.setBlock(
          new SequentialBlock()
              .add(Linear.builder().setUnits(64).build())
              .add(Activation::relu)
              .add(Linear.builder().setUnits(64).build())
              .add(Activation::relu)
              .add(Linear.builder().setUnits(ARMS).build()));
      TrainingConfig config =
          new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
              .optOptimizer(optimizer)
              .optDevices(new Device[] {Device.cpu()})
              .addEvaluator(new Accuracy())
              .addTrainingListeners(new EvaluatorTrainingListener());

      try (Trainer trainer = new DescentTrainer(model, config)) { // Not model.newTrainer(config).
        Engine.getInstance().setRandomSeed(1);
        trainer.initialize(new Shape(BATCH, 2));
        NDManager manager = trainer.getManager();
        EasyTrain.fit(trainer, EPOCHS, spirals(manager, 1), spirals(manager, 2));
        return trainer.getTrainingResult().getValidateEvaluation("Accuracy");
      }
    }
  }

  /** Returns noisy points on arms that each make one turn around the origin. */
  private static Dataset spirals(NDManager manager, long seed) {
    Random random = new Random(seed);
    float[][] points = new float[POINTS][2];
    int[] arms = new int[POINTS];
    for (int i = 0; i < POINTS; i++) {
      arms[i] = i % ARMS;
      double radius = random.nextDouble(0.1, 1);
      double angle = 2 * Math.PI * (radius + (double) arms[i] / ARMS) + random.nextGaussian(0, 0.3);
      points[i][0] = (float) (radius * Math.cos(angle));
      points[i][1] = (float) (radius * Math.sin(angle));
    }
    return new ArrayDataset.Builder()
        .setData(manager.create(points))
        .optLabels(manager.create(arms))
        .setSampling(BATCH, /* random= */ true)
        .build();
  }
}
