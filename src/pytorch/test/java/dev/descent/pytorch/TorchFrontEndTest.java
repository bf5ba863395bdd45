package dev.descent.pytorch;

import dev.descent.Device;
import dev.descent.Stages;
import dev.descent.adapter.FrontEnd;
import dev.descent.adapter.FrontEndContract;
import dev.descent.adapter.ParameterGroup;
import dev.descent.contract.Fixtures;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;

/** The contract of the front ends, on the GPU if this build of PyTorch has one. */
class TorchFrontEndTest extends FrontEndContract {
  private static final boolean ON_GPU = torch.cuda_is_available();

  @Override
  protected Device openDevice() {
    return ON_GPU ? Device.cuda(0) : Device.cpu(1);
  }

  @Override
  protected FrontEnd open() {
    return new Torch();
  }

  private static final class Torch implements FrontEnd {
    private final Map<String, Tensor> tensors = new HashMap<>();
    private TorchOptimizer optimizer;

    Torch() {
      NAMES.forEach(
          name ->
              tensors.put(
                  name, matrix(Fixtures.gaussian(name.hashCode(), SIDE * SIDE)).requires_grad_()));
    }

    @Override
    public void tie() {
      tensors.put("b", new Tensor(tensors.get("a")));
    }

    @Override
    public TorchOptimizer start(List<ParameterGroup> groups, Consumer<Stages.Builder> stages) {
      TorchOptimizer.Builder builder =
          TorchOptimizer.builder(tensors).stages(stages).stages(Stages.Builder::zeroGradients);
      for (ParameterGroup group : groups.subList(0, groups.size() - 1)) {
        builder.add(group.rule(), (name, _) -> group.names().test(name), group.storage());
      }
      optimizer = builder.add(groups.getLast().rule()).build();
      return optimizer;
    }

    @Override
    public void setFrozen(String name, boolean frozen) {
      tensors.get(name).set_requires_grad(!frozen);
    }

    @Override
    public void backward(Map<String, float[]> gradients) {
      try (PointerScope _ = new PointerScope()) {
        gradients.entrySet().stream()
            .map(entry -> tensors.get(entry.getKey()).mul(matrix(entry.getValue())).sum())
            .reduce(Tensor::add)
            .orElseThrow()
            .backward();
      }
    }

    @Override
    public void step() {
      optimizer.step();
    }

    @Override
    public float[] weights(String name) {
      return Model.floats(tensors.get(name).cpu());
    }

    @Override
    public void close() {
      if (optimizer != null) {
        optimizer.close();
      }
    }

    private static Tensor matrix(float[] values) {
      return Tensor.create(values, SIDE, SIDE)
          .to(new org.bytedeco.pytorch.Device(ON_GPU ? "cuda" : "cpu"), torch.ScalarType.Float);
    }
  }
}
