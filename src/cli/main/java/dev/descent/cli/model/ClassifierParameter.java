package dev.descent.cli.model;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import java.util.Objects;
import java.util.random.RandomGenerator;

/**
 * A parameter, and the F32 matrices that the model computes with. Those are the parameter's own
 * tensors when it is F32, and copies when it is 16-bit.
 */
record ClassifierParameter(Parameter parameter, TensorMatrix value, TensorMatrix gradient) {
  /** Allocates a vector or matrix, uniform within ±1/√{@code fanIn} as in PyTorch's Linear. */
  static ClassifierParameter random(
      Device device, String name, DType type, RandomGenerator random, int fanIn, long... shape) {
    Tensor weight = device.allocate(type, shape);
    Tensor gradient = device.allocate(type, shape);
    float bound = (float) (1 / Math.sqrt(fanIn));
    float[] values = new float[(int) weight.size()];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextFloat(-bound, bound);
    }
    weight.copyFrom(values);
    return new ClassifierParameter(
        new Parameter(name, weight, gradient), wide(weight), wide(gradient));
  }

  void readWeight() {
    convert(parameter.weight(), value.tensor());
  }

  /** An fp16 gradient may overflow here. Dynamic loss scaling then lowers the scale. */
  void writeGradient() {
    convert(gradient.tensor(), Objects.requireNonNull(parameter.gradient()));
  }

  private static TensorMatrix wide(Tensor tensor) {
    long[] shape = tensor.shape();
    int columns = (int) shape[shape.length - 1];
    Tensor wide = tensor.type() == DType.F32 ? tensor : tensor.device().allocate(DType.F32, shape);
    return new TensorMatrix(wide, (int) tensor.size() / columns, columns);
  }

  private static void convert(Tensor source, Tensor target) {
    if (source.type() != target.type()) {
      BackendDevice.backendOf(source.device())
          .copy(DeviceTensor.spanOf(source), DeviceTensor.spanOf(target), 0);
    }
  }
}
