package dev.descent.benchmarks.adapters;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.benchmarks.adapters.Race.Entrant;
import dev.descent.pytorch.TorchOptimizer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.AdamW;
import org.bytedeco.pytorch.AdamWOptions;
import org.bytedeco.pytorch.LinearImpl;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;

/** AdamW in JavaCPP PyTorch: LibTorch's own, and the adapter. */
public final class TorchTimings {
  private TorchTimings() {}

  /** Takes the name of the model to time. */
  public static void main(String[] arguments) {
    System.out.println("Threads: " + torch.get_num_threads());
    time(Stack.named(arguments[0]));
  }

  private static void time(Stack stack) {
    Model theirs = new Model(stack);
    Model ours = new Model(stack);
    AdamW stock = new AdamW(theirs.module.parameters(), new AdamWOptions(Stack.RATE));
    try (TorchOptimizer fused =
            TorchOptimizer.builder(ours.module).add(Rule.adamW(Stack.RATE)).build();
        Device device = Device.cpu(torch.get_num_threads())) {
      Optimizer core = coreOptimizer(device, stack);
      Runnable stockStep = () -> stock.step().close();
      Race.run(
          stack + ", the step after a new backward pass",
          new Entrant("LibTorch", theirs::backward, stockStep),
          new Entrant("Descent", ours::backward, fused::step),
          new Entrant("Core alone", ours::backward, core::step));
      Race.run(
          stack + ", the whole iteration",
          new Entrant("LibTorch", () -> theirs.iterate(stockStep)),
          new Entrant("Descent", () -> ours.iterate(fused::step)));
    }
  }

  /** Returns core's optimizer on tensors of its own, with the shapes of the model's. */
  private static Optimizer coreOptimizer(Device device, Stack stack) {
    List<Parameter> parameters = new ArrayList<>();
    for (int i = 0; i < 2 * stack.layers; i++) {
      float[] values = new float[i % 2 == 0 ? stack.width * stack.width : stack.width];
      Arrays.fill(values, 0.01f);
      Parameter parameter =
          new Parameter(
              "p" + i,
              device.allocate(DType.F32, values.length),
              device.allocate(DType.F32, values.length));
      parameter.weight().copyFrom(values);
      Objects.requireNonNull(parameter.gradient()).copyFrom(values);
      parameters.add(parameter);
    }
    return Optimizer.builder(device).add(Rule.adamW(Stack.RATE), parameters).build();
  }

  private static final class Model {
    final Module module = new Module();
    private final List<LinearImpl> layers = new ArrayList<>();
    private final Tensor input;
    private final Tensor target;

    Model(Stack stack) {
      for (int i = 0; i < stack.layers; i++) {
        layers.add(module.register_module("layer" + i, new LinearImpl(stack.width, stack.width)));
        torch.eye_(layers.getLast().weight());
      }
      input = torch.randn(Stack.BATCH, stack.width);
      target = torch.randn(Stack.BATCH, stack.width);
    }

    /** Drops the gradients first, which is PyTorch's default and the adapter's worse case. */
    void backward() {
      try (PointerScope _ = new PointerScope()) {
        module.zero_grad(true);
        Tensor activation = input;
        for (LinearImpl layer : layers) {
          activation = layer.forward(activation);
        }
        torch.mse_loss(activation, target).backward();
      }
    }

    void iterate(Runnable step) {
      backward();
      step.run();
    }
  }
}
