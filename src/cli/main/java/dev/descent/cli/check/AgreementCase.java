package dev.descent.cli.check;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Muon;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;

/** A few steps of one rule, from weights and gradients that are the same on every device. */
record AgreementCase(Rule rule, CheckMode mode) {
  /** RAdam changes its form at step 6. */
  private static final int STEPS = 8;

  /** Odd sizes, both below and above the size from which state is compact. */
  private static final int[][] SHAPES = {{131, 257}, {97, 48}, {3, 7}};

  /** High enough for the steps to dwarf the rounding of a bf16 weight. */
  private static final double RATE = 0.1;

  private static final float FIRST_WEIGHTS = 0.01f;

  /**
   * Returns the largest difference that rounding can explain. Whole-tensor rules sum in a different
   * order on each device, and after rounding to bf16 a one-bit difference is up to 1 part in 128.
   */
  double tolerance() {
    boolean roundsSums =
        rule instanceof Muon || (rule.descriptor().needsWholeTensor() && mode.type == DType.BF16);
    return roundsSums ? 5e-2 : 1e-5;
  }

  /** Returns how far the steps move each element of each weight. */
  List<float[]> run(Device device) {
    SplittableRandom random = new SplittableRandom(1);
    List<Tensor> weights = new ArrayList<>();
    List<Tensor> gradients = new ArrayList<>();
    List<Parameter> parameters = new ArrayList<>();
    for (int[] shape : SHAPES) {
      weights.add(device.allocate(mode.type, shape[0], shape[1]));
      gradients.add(device.allocate(mode.type, shape[0], shape[1]));
      parameters.add(new Parameter("w" + weights.size(), weights.getLast(), gradients.getLast()));
      fill(weights.getLast(), FIRST_WEIGHTS, random);
    }
    List<float[]> changes = weights.stream().map(Tensor::toFloatArray).toList();
    Optimizer.Builder builder = mode.configure(Optimizer.builder(device));
    try (Optimizer optimizer = builder.add(rule.withLearningRate(RATE), parameters).build()) {
      for (int step = 0; step < STEPS; step++) {
        gradients.forEach(gradient -> fill(gradient, 1, random));
        optimizer.step();
      }
    }
    for (int i = 0; i < weights.size(); i++) {
      float[] last = weights.get(i).toFloatArray();
      for (int j = 0; j < last.length; j++) {
        changes.get(i)[j] = last[j] - changes.get(i)[j];
      }
    }
    weights.forEach(Tensor::close);
    gradients.forEach(Tensor::close);
    return changes;
  }

  /**
   * Returns the largest difference, relative to the largest expected weight change in its tensor.
   */
  static double difference(List<float[]> expected, List<float[]> actual) {
    double worst = 0;
    for (int i = 0; i < expected.size(); i++) {
      double change = 0;
      double gap = 0;
      for (int j = 0; j < expected.get(i).length; j++) {
        change = Math.max(change, Math.abs(expected.get(i)[j]));
        gap = Math.max(gap, Math.abs(actual.get(i)[j] - expected.get(i)[j]));
      }
      worst = Math.max(worst, gap / change); // A NaN propagates, and fails any tolerance.
    }
    return worst;
  }

  private static void fill(Tensor tensor, float bound, SplittableRandom random) {
    float[] values = new float[(int) tensor.size()];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextFloat(-bound, bound);
    }
    tensor.copyFrom(values);
  }
}
