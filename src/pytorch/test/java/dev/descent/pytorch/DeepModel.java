package dev.descent.pytorch;

import dev.descent.contract.Fixtures;
import java.util.LinkedHashMap;
import java.util.SequencedMap;
import java.util.function.Consumer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;

/**
 * A network whose gradients fill several buckets, with a tied, a frozen and an unused parameter.
 * Its layers are element-wise, so that they cost little. It uses no global seed, since workers are
 * threads.
 */
final class DeepModel implements AutoCloseable {
  static final int LAYERS = 6;

  /** A layer has 2 MiB of fp32 gradients. */
  private static final long[] SHAPE = {16, 1 << 15};

  private static final float[] VALUES = Fixtures.gaussian(1, 1 << 19);

  final SequencedMap<String, Tensor> weights = new LinkedHashMap<>();
  private final PointerScope memory = new PointerScope();
  private final Tensor input = Tensor.create(VALUES, SHAPE);

  DeepModel(ScalarType type) {
    weights.put("unused", torch.ones(2, 3).to(type).requires_grad_());
    for (int i = 0; i < LAYERS; i++) {
      weights.put("layer" + i, input.roll(i + 1).to(type).requires_grad_());
    }
    weights.put("gain", torch.ones(16, 1).to(type).requires_grad_());
    weights.put("frozen", torch.ones(16, 1).to(type));
    weights.put("head", weights.get("layer0"));
  }

  Tensor get(String name) {
    return weights.get(name);
  }

  /** Call it inside a scope. {@code midway} is given the activation of the middle layer. */
  Tensor loss(int batch, Consumer<Tensor> midway) {
    Tensor x = input.roll(batch + 10);
    for (int i = 0; i < LAYERS; i++) {
      x = x.add(x.mul(get("layer" + i)), new Scalar(0.25));
      if (i == 1) {
        midway.accept(x);
      }
    }
    return x.mul(get("gain")).mul(get("frozen")).mul(get("head")).mean();
  }

  void backward(int batch) {
    try (PointerScope _ = new PointerScope()) {
      loss(batch, _ -> {}).backward();
    }
  }

  long layersWithGradients() {
    return weights.entrySet().stream()
        .filter(entry -> entry.getKey().startsWith("layer") && entry.getValue().grad().defined())
        .count();
  }

  TensorVector parameters() {
    return new TensorVector(weights.values().toArray(Tensor[]::new));
  }

  /** Returns the largest difference between two models' weights. */
  double distanceTo(DeepModel other) {
    try (PointerScope _ = new PointerScope()) {
      return weights.keySet().stream()
          .mapToDouble(
              name -> get(name).detach().sub(other.get(name).detach()).abs().max().item_double())
          .max()
          .orElseThrow();
    }
  }

  @Override
  public void close() {
    memory.close();
  }
}
