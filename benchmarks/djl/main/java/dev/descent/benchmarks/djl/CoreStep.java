package dev.descent.benchmarks.djl;

import ai.djl.ndarray.types.Shape;
import ai.djl.pytorch.jni.JniUtils;
import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Random;

/** Core's own Adam step on tensors of a model's shapes. Like the adapter's, it zeroes gradients. */
final class CoreStep implements AutoCloseable {
  private final Device device = Device.cpu(JniUtils.getNumThreads());
  private final List<Parameter> parameters = new ArrayList<>();
  private final List<Long> steps = new ArrayList<>();
  private final Optimizer optimizer;

  CoreStep(List<Shape> shapes) {
    Random random = new Random(0);
    for (Shape shape : shapes) {
      float[] values = new float[Math.toIntExact(shape.size())];
      for (int i = 0; i < values.length; i++) {
        values[i] = random.nextFloat() - 0.5f;
      }
      Tensor weight = device.allocate(DType.F32, shape.getShape());
      weight.copyFrom(values);
      Tensor gradient = device.allocate(DType.F32, shape.getShape());
      parameters.add(new Parameter("p" + parameters.size(), weight, gradient));
    }
    optimizer =
        Optimizer.builder(device).add(Rule.adam(Route.RATE), parameters).zeroGradients().build();
  }

  void step(boolean timed) {
    // In place of a backward pass, which also reads each weight and writes each gradient.
    for (Parameter parameter : parameters.reversed()) {
      Objects.requireNonNull(parameter.gradient()).copyFrom(parameter.weight(), 0);
    }
    long start = System.nanoTime();
    optimizer.step();
    if (timed) {
      steps.add(System.nanoTime() - start);
    }
  }

  double millis() {
    return Contender.median(steps);
  }

  @Override
  public void close() {
    device.close();
  }
}
