package dev.descent.pytorch;

import dev.descent.contract.Fixtures;
import java.util.LinkedHashMap;
import java.util.SequencedMap;
import java.util.function.Consumer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.AutoGradMode;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorBase;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.VoidTensorHook;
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
    Tensor middle = lowerLayers(batch);
    midway.accept(middle);
    return lossFrom(middle);
  }

  /** As reentrant gradient checkpointing does, it runs the lower layers again in a nested pass. */
  void backwardWithCheckpoint(int batch) {
    try (PointerScope _ = new PointerScope()) {
      Tensor middle = lowerLayers(batch).detach().requires_grad_();
      middle.register_hook(
          new VoidTensorHook() {
            @Override
            public void call(TensorBase gradient) {
              try (PointerScope _ = new PointerScope();
                  AutoGradMode _ = new AutoGradMode(true)) {
                lowerLayers(batch).mul(new Tensor(gradient)).sum().backward();
              }
            }
          });
      lossFrom(middle).backward();
    }
  }

  void backward(int batch) {
    try (PointerScope _ = new PointerScope()) {
      loss(batch, _ -> {}).backward();
    }
  }

  /** Calls {@code autograd.grad}, which accumulates nothing. */
  void differentiate() {
    try (PointerScope _ = new PointerScope()) {
      torch.grad(
          new TensorVector(loss(0, _ -> {})),
          new TensorVector(get("gain"), get("layer5"), get("layer4")));
    }
  }

  /** Does what {@code Module.zero_grad} does. */
  void dropGradients() {
    weights.values().forEach(weight -> weight.mutable_grad().reset());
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

  private Tensor lowerLayers(int batch) {
    return layers(input.roll(batch + 10), 0, 2);
  }

  private Tensor lossFrom(Tensor middle) {
    return layers(middle, 2, LAYERS).mul(get("gain")).mul(get("frozen")).mul(get("head")).mean();
  }

  private Tensor layers(Tensor x, int from, int to) {
    for (int i = from; i < to; i++) {
      x = x.add(x.mul(get("layer" + i)), new Scalar(0.25));
    }
    return x;
  }
}
