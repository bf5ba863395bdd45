package dev.descent.cli.model;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Parameter;
import dev.descent.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;

/**
 * A perceptron with one hidden ReLU layer and a softmax output.
 *
 * <p>Weights and gradients have the chosen type, and the arithmetic is fp32. On CUDA all of it is
 * queued on the default stream. It serves one thread at a time, and is freed with its device.
 *
 * {@snippet :
 * for (int first = 0; first < feed.count(); first += Classifier.BATCH) {
 *   classifier.backward(feed, first, optimizer.lossScale());
 *   optimizer.step();
 * }
 * }
 */
public final class Classifier {
  /** The examples in a batch. The last batch of a feed may have fewer. */
  public static final int BATCH = 64;

  private final Layers layers;
  private final Operations operations;
  private final ClassifierParameter hiddenWeight;
  private final ClassifierParameter hiddenBias;
  private final ClassifierParameter outputWeight;
  private final ClassifierParameter outputBias;
  private final List<ClassifierParameter> variables;
  private final Tensor images;
  private final Tensor activations;
  private final Tensor activationGradients;
  private final Tensor logits;
  private final Tensor ones;

  /**
   * Allocates a classifier whose first weights depend on the seed alone.
   *
   * @param type F32, BF16 or F16
   */
  public Classifier(Device device, Layers layers, DType type, long seed) {
    if (!List.of(DType.F32, DType.BF16, DType.F16).contains(type)) {
      throw new IllegalArgumentException("The type is " + type + "; it must be F32, BF16 or F16");
    }
    this.layers = layers;
    operations = Operations.on(device);
    int inputs = layers.inputs();
    int hidden = layers.hidden();
    int classes = layers.classes();
    SplittableRandom random = new SplittableRandom(seed);
    hiddenWeight =
        ClassifierParameter.random(device, "hidden.weight", type, random, inputs, inputs, hidden);
    hiddenBias = ClassifierParameter.random(device, "hidden.bias", type, random, inputs, hidden);
    outputWeight =
        ClassifierParameter.random(device, "output.weight", type, random, hidden, hidden, classes);
    outputBias = ClassifierParameter.random(device, "output.bias", type, random, hidden, classes);
    variables = List.of(hiddenWeight, hiddenBias, outputWeight, outputBias);
    images = device.allocate(DType.F32, BATCH, inputs);
    activations = device.allocate(DType.F32, BATCH, hidden);
    activationGradients = device.allocate(DType.F32, BATCH, hidden);
    logits = device.allocate(DType.F32, BATCH, classes);
    ones = device.allocate(DType.F32, BATCH);
    float[] filling = new float[BATCH];
    Arrays.fill(filling, 1);
    ones.copyFrom(filling);
  }

  /**
   * Returns {@code hidden.weight}, {@code hidden.bias}, {@code output.weight} and {@code
   * output.bias}. A weight has one row for each of its layer's inputs.
   */
  public List<Parameter> parameters() {
    return variables.stream().map(ClassifierParameter::parameter).toList();
  }

  /** As {@link #backward(Feed, int, Tensor)}, for a loss that is not scaled. */
  public void backward(Feed feed, int first) {
    backward(feed, first, ones);
  }

  /**
   * Replaces the gradients by those of one batch's mean loss. Does not wait for the device.
   *
   * @param first the batch's first position in the feed
   * @param lossScale the factor on the loss, from {@link dev.descent.Optimizer#lossScale}
   */
  public void backward(Feed feed, int first, Tensor lossScale) {
    requireFits(feed, first, lossScale);
    variables.forEach(ClassifierParameter::readWeight);
    int rows = forward(feed, first, lossScale);
    TensorMatrix hidden = new TensorMatrix(activations, rows, layers.hidden());
    TensorMatrix atHidden = new TensorMatrix(activationGradients, rows, layers.hidden());
    TensorMatrix atOutput = new TensorMatrix(logits, rows, layers.classes());
    operations.multiply(atOutput, outputWeight.value().transposed(), atHidden);
    operations.reluBackward(atHidden, hidden);
    differentiate(hidden, atOutput, outputWeight, outputBias);
    differentiate(
        new TensorMatrix(images, rows, layers.inputs()), atHidden, hiddenWeight, hiddenBias);
    variables.forEach(ClassifierParameter::writeGradient);
  }

  /** Scores the present weights on a whole feed. Waits for the device. */
  public Score evaluate(Feed feed) {
    requireFits(feed, 0, ones);
    variables.forEach(ClassifierParameter::readWeight);
    for (int first = 0; first < feed.count(); first += BATCH) {
      forward(feed, first, ones);
    }
    return feed.score();
  }

  /**
   * Runs the forward pass, overwrites the logits with the loss's gradient, and returns the batch's
   * size.
   */
  private int forward(Feed feed, int first, Tensor lossScale) {
    int rows = Math.min(BATCH, feed.count() - first);
    TensorMatrix input = new TensorMatrix(images, rows, layers.inputs());
    TensorMatrix hidden = new TensorMatrix(activations, rows, layers.hidden());
    TensorMatrix output = new TensorMatrix(logits, rows, layers.classes());
    operations.gather(feed, first, input);
    operations.multiply(input, hiddenWeight.value(), hidden);
    operations.addBias(hidden, hiddenBias.value(), 0);
    operations.multiply(hidden, outputWeight.value(), output);
    operations.addBias(output, outputBias.value(), Float.NEGATIVE_INFINITY);
    operations.crossEntropy(output, feed, first, lossScale);
    return rows;
  }

  private void differentiate(
      TensorMatrix input,
      TensorMatrix atOutput,
      ClassifierParameter weight,
      ClassifierParameter bias) {
    operations.multiply(input.transposed(), atOutput, weight.gradient());
    operations.multiply(new TensorMatrix(ones, 1, input.rows()), atOutput, bias.gradient());
  }

  /** Checks the arguments, which the kernels do not. */
  private void requireFits(Feed feed, int first, Tensor lossScale) {
    if (feed.width != layers.inputs() || feed.classes > layers.classes()) {
      throw new IllegalArgumentException(
          "Images of %d pixels in %d classes do not fit layers of %s"
              .formatted(feed.width, feed.classes, layers));
    }
    if (first < 0 || first >= feed.count()) {
      throw new IllegalArgumentException(
          "first is %d; it must be from 0 to %d".formatted(first, feed.count() - 1));
    }
    if (!feed.pixels.device().equals(ones.device())
        || !lossScale.device().equals(ones.device())
        || lossScale.type() != DType.F32
        || lossScale.size() == 0) {
      throw new IllegalArgumentException(
          "The feed and the loss scale, an F32 scalar, must be on " + ones.device());
    }
  }
}
