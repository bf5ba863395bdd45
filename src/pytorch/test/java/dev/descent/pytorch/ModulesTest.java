package dev.descent.pytorch;

import static dev.descent.pytorch.Model.floats;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.descent.Rule;
import java.util.Map;
import org.bytedeco.pytorch.IValue;
import org.bytedeco.pytorch.IValueVector;
import org.bytedeco.pytorch.JitModule;
import org.bytedeco.pytorch.QualifiedName;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.junit.jupiter.api.Test;

class ModulesTest {
  private final Tensor positions = torch.arange(new Scalar(2048L));
  private final Tensor rotations = torch.polar(torch.ones(2), torch.ones(2));
  private final JitModule script = new JitModule(new QualifiedName("Tied"));

  ModulesTest() {
    Tensor tied = torch.ones(2).requires_grad_();
    script.register_parameter("embedding", tied, false);
    script.register_parameter("head", tied, false);
    script.register_parameter("bias", torch.zeros(2).requires_grad_(), false);
    script.register_buffer("positions", positions.clone());
    script.register_buffer("rotations", rotations.clone());
    script.register_buffer("mean", torch.zeros(2));
    script.register_buffer("frequencies", torch.ones(2));
    script.define("def forward(self, x):\n  return self.embedding * x + self.head + self.bias\n");
  }

  @Test
  void convertsOnlyFloatingPointTensorsAndKeepsTies() {
    forward(ScalarType.Float).sum().backward(); // Leaves fp32 gradients behind.
    Modules.convert(script, ScalarType.BFloat16, name -> !name.equals("frequencies"));
    Map<String, Tensor> buffers = Modules.namedBuffers(script);
    assertThat(buffers.values())
        .extracting(tensor -> tensor.scalar_type().intern())
        .containsExactly(
            ScalarType.Long, ScalarType.ComplexFloat, ScalarType.BFloat16, ScalarType.Float);
    assertThat(buffers.get("positions").equal(positions)).isTrue();
    assertThat(buffers.get("rotations").equal(rotations)).isTrue();
    try (TorchOptimizer optimizer = TorchOptimizer.builder(script).add(Rule.sgd(0.25)).build()) {
      forward(ScalarType.BFloat16).sum().backward();
      optimizer.step();
    }
    Tensor output = forward(ScalarType.BFloat16);
    assertThat(output.scalar_type().intern()).isEqualTo(ScalarType.BFloat16);
    assertThat(floats(output)).containsOnly(0.5f + 0.5f - 0.25f);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Modules.convert(script, ScalarType.Long))
        .withMessageContaining("floating-point");
  }

  @Test
  void freezesByNameAndATiedTensorByAnyOfItsNames() {
    Map<String, Tensor> parameters = Modules.namedParameters(script);
    assertThat(parameters.keySet()).containsExactly("embedding", "head", "bias");
    Modules.setTrainable(script, "embedding"::equals);
    assertThat(parameters.values()).map(Tensor::requires_grad).containsExactly(true, true, false);
    Modules.setTrainable(script, false);
    assertThat(parameters.values()).noneMatch(Tensor::requires_grad);
  }

  @Test
  void doesTheSameForAModule() {
    Model model = new Model();
    model.module.register_buffer("positions", positions.clone());
    model.module.register_parameter("codes", positions.clone(), false);
    Modules.convert(model.module, ScalarType.Half);
    Modules.setTrainable(model.module, true);
    Modules.setTrainable(model.hidden, false);
    assertThat(Modules.namedBuffers(model.module).get("positions").equal(positions)).isTrue();
    assertThat(model.head.weight().scalar_type().intern()).isEqualTo(ScalarType.Half);
    Map<String, Tensor> parameters = Modules.namedParameters(model.module);
    assertThat(parameters.keySet())
        .filteredOn(name -> parameters.get(name).requires_grad())
        .containsExactly("head.weight", "head.bias");
  }

  private Tensor forward(ScalarType type) {
    return script.forward(new IValueVector(new IValue(torch.ones(2).to(type)))).toTensor();
  }
}
