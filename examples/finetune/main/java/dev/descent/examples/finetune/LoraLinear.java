package dev.descent.examples.finetune;

import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.NoGradGuard;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorOptional;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.jspecify.annotations.Nullable;

/** A linear layer that can take a LoRA adapter. Its weight W then acts as W + BA. */
final class LoraLinear extends Module {
  /** The low-rank matrices: A is [rank, inputs], and B is [outputs, rank]. */
  private record Adapter(Tensor a, Tensor b) {}

  private final Tensor weight;
  private final TensorOptional bias;
  private @Nullable Adapter adapter;

  /** Takes a weight of shape [outputs, inputs]. */
  LoraLinear(Tensor weight, @Nullable Tensor bias) {
    // These fields hold the tensors themselves. What register_parameter returns is a reference
    // into a C++ vector, which a later registration can move.
    this.weight = weight;
    this.bias = bias == null ? new TensorOptional() : new TensorOptional(bias);
    register_parameter("weight", weight);
    if (bias != null) {
      register_parameter("bias", bias);
    }
  }

  /** Tells whether a parameter's name is that of an adapter's matrix. */
  static boolean isAdapter(String name) {
    return name.endsWith(".lora_A") || name.endsWith(".lora_B");
  }

  /**
   * A starts as a new {@code nn.Linear} would, and B at zero, so the layer's output is unchanged.
   */
  void addAdapter(int rank) {
    double bound = 1 / Math.sqrt((double) weight.size(1));
    Tensor a = torch.uniform_(torch.empty(rank, weight.size(1)), -bound, bound);
    Tensor b = torch.zeros(weight.size(0), rank);
    register_parameter("lora_A", a);
    register_parameter("lora_B", b);
    adapter = new Adapter(a, b);
  }

  /** Adds BA to the weight, in fp32 so that it is rounded once, and stops using the adapter. */
  void mergeAdapter() {
    if (adapter == null) {
      return;
    }
    try (PointerScope _ = new PointerScope();
        NoGradGuard _ = new NoGradGuard()) {
      ScalarType fp32 = ScalarType.Float;
      weight.copy_(torch.addmm(weight.to(fp32), adapter.b().to(fp32), adapter.a().to(fp32)));
    }
    adapter = null;
  }

  Tensor forward(Tensor x) {
    Tensor y = torch.linear(x, weight, bias);
    return adapter == null ? y : y.add(torch.linear(torch.linear(x, adapter.a()), adapter.b()));
  }
}
