package dev.descent.benchmarks.adapters;

import dev.descent.Rule;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.pytorch.TorchOptimizer;
import java.util.ArrayList;
import java.util.List;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Adam;
import org.bytedeco.pytorch.AdamOptions;
import org.bytedeco.pytorch.LinearImpl;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;

/** JavaCPP PyTorch. Its own Adam is LibTorch's C++ one, since JavaCPP binds no fused optimizer. */
public final class JavaCppPyTorch implements Framework {
  /** Runs the suite. */
  public static void main(String[] words) {
    System.exit(Runner.run(new AdapterSuite(new JavaCppPyTorch()), words));
  }

  @Override
  public String name() {
    return "pytorch";
  }

  @Override
  public String about() {
    return "JavaCPP PyTorch " + Tensor.class.getPackage().getImplementationVersion();
  }

  @Override
  public int threads() {
    return torch.get_num_threads();
  }

  @Override
  public boolean zeroesGradients() {
    return false;
  }

  @Override
  public List<TrainingLoop> loops(Workload workload) {
    Model theirs = new Model(workload);
    Adam adam = new Adam(theirs.module.parameters(), new AdamOptions(Workload.RATE));
    Model ours = new Model(workload);
    TorchOptimizer fused =
        TorchOptimizer.builder(ours.module).add(Rule.adam(Workload.RATE)).build();
    return List.of(
        new Loop("adam", theirs, () -> adam.step().close(), adam::close),
        new Loop("fused", ours, fused::step, fused::close));
  }

  private record Loop(String name, Model model, Runnable stepper, Runnable closer)
      implements TrainingLoop {
    @Override
    public void backward() {
      model.backward();
    }

    @Override
    public void step() {
      stepper.run();
    }

    @Override
    public void close() {
      closer.run();
    }
  }

  private static final class Model {
    private final Module module = new Module();
    private final List<LinearImpl> layers = new ArrayList<>();
    private final Tensor input;
    private final Tensor target;

    Model(Workload workload) {
      for (int i = 0; i < workload.layers; i++) {
        LinearImpl layer = new LinearImpl(workload.width, workload.width);
        layers.add(module.register_module("layer" + i, layer));
        torch.eye_(layer.weight());
      }
      input = torch.randn(Workload.BATCH, workload.width);
      target = torch.randn(Workload.BATCH, workload.width);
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
  }
}
