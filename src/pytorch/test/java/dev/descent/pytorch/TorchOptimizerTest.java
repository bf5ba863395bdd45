package dev.descent.pytorch;

import static dev.descent.pytorch.Model.floats;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.BatchNorm1dImpl;
import org.bytedeco.pytorch.BatchNormOptions;
import org.bytedeco.pytorch.IValue;
import org.bytedeco.pytorch.IValueVector;
import org.bytedeco.pytorch.JitModule;
import org.bytedeco.pytorch.QualifiedName;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

class TorchOptimizerTest {
  @TempDir Path folder;

  static Stream<Rule> rulesThatLibTorchLacks() {
    return Stream.of(
        Rule.adadelta(),
        Rule.adamax(0.01),
        Rule.nadam(0.01),
        Rule.radam(0.01),
        Rule.lion(0.01),
        Rule.lamb(0.01),
        Rule.muon(0.01));
  }

  @ParameterizedTest
  @MethodSource("rulesThatLibTorchLacks")
  void stepsAGroupAsTheOptimizerItselfWould(Rule rule) {
    Model model = new Model();
    Tensor matrix = model.hidden.weight();
    try (Device device = Device.cpu();
        TorchOptimizer optimizer =
            TorchOptimizer.builder(model.module)
                .add(rule, (_, tensor) -> tensor.dim() == 2)
                .add(Rule.adamW(0.01))
                .build()) {
      float[] expected = floats(matrix);
      dev.descent.Tensor gradient = device.allocate(DType.F32, 7, 5);
      Parameter parameter = new Parameter("w", device.wrap(expected).slice(0, 7, 5), gradient);
      Optimizer reference = Optimizer.builder(device).add(rule, List.of(parameter)).build();
      for (int i = 0; i < 3; i++) {
        model.train(optimizer, i, i + 1);
        gradient.copyFrom(floats(matrix.grad()));
        reference.step();
        assertThat(floats(matrix)).isEqualTo(expected);
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"BFloat16", "Half"})
  void addsUpStepsTooSmallForA16BitWeight(ScalarType type) {
    Tensor weight = torch.ones(3).to(type).requires_grad_();
    weight.sum().backward();
    try (TorchOptimizer optimizer = of(weight, Rule.sgd(1e-4))) {
      for (int i = 0; i < 1000; i++) {
        optimizer.step();
      }
    }
    assertThat(floats(weight)).usingComparatorWithPrecision(0.004f).containsOnly(0.9f);
  }

  @ParameterizedTest
  @EnumSource(names = {"Float", "BFloat16"})
  void continuesBitForBitFromACheckpoint(ScalarType type) {
    Model original = new Model(type);
    Model resumed = new Model(type);
    Path file = folder.resolve("run.safetensors");
    try (TorchOptimizer first = adamW(original);
        TorchOptimizer second = adamW(resumed)) {
      original.train(first, 0, 3);
      original.module.zero_grad(true);
      first.save(file);
      original.train(first, 3, 6);
      second.load(file);
      resumed.train(second, 3, 6);
    }
    assertThat(resumed.weights())
        .isEqualTo(original.weights())
        .isNotEqualTo(new Model(type).weights());
  }

  @Test
  void scalesTheLossAndZeroesGradientsInPlace() {
    Model expected = new Model();
    Model model = new Model();
    try (TorchOptimizer plain = adamW(expected);
        TorchOptimizer scaled =
            TorchOptimizer.builder(model.module)
                .add(Rule.adamW(1))
                .stages(b -> b.lossScaling(LossScaling.dynamic()).zeroGradients())
                .build()) {
      scaled.setLearningRate(0, plain.learningRate(0));
      expected.train(plain, 0, 4);
      for (int i = 0; i < 4; i++) {
        model.loss(i).mul(new Scalar(scaled.lossScale())).backward();
        scaled.step();
      }
    }
    assertThat(model.weights()).containsExactly(expected.weights(), within(1e-6f));
  }

  @Test
  void trainsATiedTensorOnceAndAFrozenOneNever() {
    Tensor tied = torch.ones(2).requires_grad_();
    Tensor frozen = torch.ones(2);
    Map<String, Tensor> tensors = Map.of("a", tied, "b", new Tensor(tied), "c", frozen);
    tied.sum().backward();
    try (TorchOptimizer optimizer = TorchOptimizer.builder(tensors).add(Rule.sgd(0.25)).build()) {
      optimizer.step();
    }
    assertThat(floats(tied)).containsOnly(0.75f);
    assertThat(floats(frozen)).containsOnly(1f);
  }

  @Test
  void outlivesTheScopeThatItWasBuiltIn() {
    Model model = new Model();
    float[] before = model.weights();
    TorchOptimizer optimizer;
    try (PointerScope _ = new PointerScope()) {
      optimizer = adamW(model);
    }
    model.train(optimizer, 0, 2);
    optimizer.close();
    assertThat(model.weights()).isNotEqualTo(before);
    assertThatThrownBy(optimizer::step).hasMessage("The optimizer is closed");
  }

  @Test
  void letsAutogradSeeThatAWeightHasChanged() {
    Model model = new Model();
    try (TorchOptimizer optimizer = adamW(model)) {
      Tensor stale = model.loss(0);
      model.train(optimizer, 0, 1);
      assertThatThrownBy(stale::backward).hasMessageContaining("modified by an inplace operation");
    }
  }

  @Test
  void letsAutogradSeeASwapOrALoad() {
    Model model = new Model();
    Path file = folder.resolve("run.safetensors");
    try (TorchOptimizer optimizer =
        TorchOptimizer.builder(model.module).add(Rule.sgd(1)).averageWeights(0.5).build()) {
      model.train(optimizer, 0, 2);
      optimizer.save(file);
      List<Runnable> changes =
          List.of(
              optimizer::swapInAverage,
              optimizer::swapOutAverage,
              () -> optimizer.load(file),
              () -> optimizer.loadMatching(file),
              () -> {
                Modules.setTrainable(model.head, false);
                optimizer.loadWeights(file);
              },
              optimizer::swapInAverage,
              optimizer::close);
      for (Runnable change : changes) {
        Tensor stale = model.loss(0);
        change.run();
        assertThatThrownBy(stale::backward)
            .hasMessageContaining("modified by an inplace operation");
      }
    }
  }

  @Test
  void aCheckpointHoldsAModulesBuffers() {
    Path file = folder.resolve("norm.safetensors");
    BatchNorm1dImpl trained = new BatchNorm1dImpl(new BatchNormOptions(3));
    BatchNorm1dImpl resumed = new BatchNorm1dImpl(new BatchNormOptions(3));
    Tensor mask = torch.ones(2).to(ScalarType.Bool);
    Tensor resumedMask = torch.zeros_like(mask);
    Tensor input = torch.randn(8, 3).add(new Scalar(5));
    try (TorchOptimizer first =
            TorchOptimizer.builder(trained).buffers(Map.of("mask", mask)).add(Rule.sgd(1)).build();
        TorchOptimizer second = TorchOptimizer.builder(resumed).add(Rule.sgd(1)).build()) {
      trained.forward(input).square().sum().backward();
      first.step();
      first.save(file);
      resumed.register_buffer("mask", resumedMask);
      second.add(resumed);
      second.load(file);
    }
    trained.eval();
    resumed.eval();
    assertThat(floats(resumed.forward(input))).isEqualTo(floats(trained.forward(input)));
    assertThat(resumed.num_batches_tracked().item_long()).isEqualTo(1);
    assertThat(resumedMask.equal(mask)).isTrue();
  }

  @Test
  void aCheckpointHoldsABufferThatTorchScriptHasReassigned() {
    JitModule module = new JitModule(new QualifiedName("Counter"));
    module.register_parameter("gain", torch.ones(2).requires_grad_(), false);
    module.register_buffer("calls", torch.zeros(1).to(ScalarType.Int));
    module.define("def forward(self):\n  self.calls = self.calls + 1\n  return self.calls\n");
    Path file = folder.resolve("counter.safetensors");
    try (TorchOptimizer optimizer = TorchOptimizer.builder(module).add(Rule.sgd(1)).build()) {
      module.forward(new IValueVector());
      optimizer.save(file);
      module.forward(new IValueVector());
      optimizer.load(file);
    }
    assertThat(module.forward(new IValueVector()).toTensor().item_int()).isEqualTo(2);
  }

  @Test
  void throwsOnceAWeightHasMoved() {
    Tensor weight = torch.ones(1 << 24).requires_grad_(); // So large that freeing unmaps it.
    weight.mutable_grad().put(torch.ones(1 << 24));
    try (TorchOptimizer optimizer =
        TorchOptimizer.builder(Map.of("w", weight))
            .add(Rule.sgd(1))
            .stages(b -> b.averageWeights(0.5))
            .build()) {
      optimizer.step();
      optimizer.swapInAverage();
      weight.set_data(torch.zeros(2));
      assertThatThrownBy(optimizer::step).hasMessageContaining("'w' has moved");
      assertThatThrownBy(optimizer::swapOutAverage).hasMessageContaining("'w' has moved");
    }
    assertThat(floats(weight)).containsOnly(0f);
  }

  @Test
  void followsAWeightThatSetDataGivesOtherMemory() {
    Tensor weight = torch.ones(2).requires_grad_();
    weight.sum().backward();
    try (TorchOptimizer optimizer = of(weight, Rule.momentum(1))) {
      optimizer.step();
      weight.set_data(torch.zeros(2));
      optimizer.step();
    }
    assertThat(floats(weight)).containsOnly(-1.9f);
  }

  @Test
  void seesEveryNewGradientWhenZeroGradIsMixedWithZeroing() {
    Tensor weight = torch.zeros(2).requires_grad_();
    try (TorchOptimizer optimizer =
        TorchOptimizer.builder(Map.of("w", weight))
            .add(Rule.sgd(1))
            .stages(b -> b.zeroGradients())
            .build()) {
      for (int i = 0; i < 20; i++) {
        try (PointerScope _ = new PointerScope()) {
          if (i % 2 == 0) {
            weight.mutable_grad().reset();
          } else {
            weight.mul(new Scalar(100)).sum().backward();
            optimizer.zeroGrad();
            assertThat(weight.grad().defined()).isFalse();
          }
          weight.sum().backward();
          optimizer.step();
        }
      }
    }
    assertThat(floats(weight)).containsOnly(-20f);
  }

  @Test
  void trainsTwoSparseTablesWhoseOutputsAreAdded() {
    Tensor words = torch.zeros(4, 2).requires_grad_();
    Tensor positions = torch.zeros(4, 2).requires_grad_();
    Tensor rows = Tensor.create(1L, 3L);
    try (TorchOptimizer optimizer =
        TorchOptimizer.builder(Map.of("words", words, "positions", positions))
            .addSparse(Rule.sgd(1), (_, _) -> true)
            .stages(b -> b.zeroGradients())
            .build()) {
      for (int i = 0; i < 2; i++) {
        Tensor sum =
            torch
                .embedding(words, rows, -1, false, true)
                .add(torch.embedding(positions, rows, -1, false, true));
        sum.mul(torch.ones(2, 2)).sum().backward();
        optimizer.step();
      }
    }
    assertThat(floats(words))
        .isEqualTo(floats(positions))
        .containsExactly(0, 0, -2, -2, 0, 0, -2, -2);
  }

  @Test
  void namesATiedTensorInAnUnorderedMapByItsLowestName() {
    Tensor tied = torch.ones(2).requires_grad_();
    Map<String, Tensor> tensors = new HashMap<>(Map.of("p", tied, "a", tied)); // Iterates p first.
    Path file = folder.resolve("tied.safetensors");
    try (TorchOptimizer optimizer = TorchOptimizer.builder(tensors).add(Rule.sgd(1)).build()) {
      optimizer.save(file);
    }
    assertThat(Optimizer.savedParameters(file)).containsExactly("a");
  }

  @Test
  void trainsATorchScriptModule() {
    JitModule module = new JitModule(new QualifiedName("Scale"));
    module.register_parameter("gain", torch.ones(2).requires_grad_(), false);
    module.register_parameter("bias", torch.zeros(2).requires_grad_(), false);
    module.define("def forward(self, x):\n  return self.gain * x + self.bias\n");
    IValueVector input = new IValueVector(new IValue(Tensor.create(2f, 3f)));
    try (TorchOptimizer optimizer =
        TorchOptimizer.builder(module)
            .add(Rule.sgd(0), (name, _) -> name.equals("bias"))
            .add(Rule.sgd(1))
            .build()) {
      module.forward(input).toTensor().sum().backward();
      optimizer.step();
    }
    assertThat(floats(module.forward(input).toTensor())).containsExactly(-2, -6);
  }

  @Test
  void aTorchScriptModuleResumesBitForBit() {
    Path file = folder.resolve("script.safetensors");
    float[] unbroken = trainScript(0, 12, file);
    trainScript(0, 8, file);
    assertThat(trainScript(8, 12, file)).isEqualTo(unbroken);
  }

  @Test
  void closingLeavesGraphOptimizationAsItWasFound() {
    JitModule module = new JitModule(new QualifiedName("Gain"));
    module.register_parameter("gain", torch.ones(2).requires_grad_(), false);
    for (boolean setting : new boolean[] {false, true}) {
      torch.setGraphExecutorOptimize(setting);
      try (TorchOptimizer _ = TorchOptimizer.builder(module).add(Rule.sgd(1)).build()) {
        assertThat(torch.getGraphExecutorOptimize()).isFalse();
      }
      assertThat(torch.getGraphExecutorOptimize()).isEqualTo(setting);
    }
  }

  /** As a new process would, it starts with a new module and TorchScript's default settings. */
  private static float[] trainScript(int from, int to, Path file) {
    torch.setGraphExecutorOptimize(true);
    torch.manual_seed(0);
    JitModule module = new JitModule(new QualifiedName("Mlp"));
    Tensor weight = torch.randn(16, 16).requires_grad_();
    module.register_parameter("weight", weight, false);
    module.define(
        """
        def forward(self, x):
          h = torch.gelu(torch.layer_norm(x @ self.weight, [16]))
          return (torch.tanh(h) * torch.sigmoid(h) / (h * h + 1)).mean()
        """);
    try (TorchOptimizer optimizer = TorchOptimizer.builder(module).add(Rule.adamW(0.1)).build()) {
      if (from > 0) {
        optimizer.load(file);
      }
      for (int step = from; step < to; step++) {
        torch.manual_seed(step);
        module.forward(new IValueVector(new IValue(torch.randn(4, 16)))).toTensor().backward();
        optimizer.step();
        optimizer.zeroGrad();
      }
      optimizer.save(file);
    }
    return floats(weight);
  }

  @Test
  void takesInALayerThatTheModuleHasGained() {
    Model model = new Model();
    try (TorchOptimizer optimizer = adamW(model)) {
      model.train(optimizer, 0, 1);
      Tensor adapter = model.module.register_parameter("adapter", torch.zeros(2));
      optimizer.add(model.module);
      adapter.sum().backward();
      optimizer.step();
      assertThat(floats(adapter)).containsOnly(new float[] {-0.01f}, within(1e-6f));
      assertThat(optimizer.stepCount("head.bias")).isEqualTo(2);
      assertThatThrownBy(() -> optimizer.add(Map.of("adapter", torch.zeros(2))))
          .hasMessageContaining("another tensor of that name");
    }
  }

  @Test
  void refusesAGroupAfterTheOneThatTakesTheRest() {
    TorchOptimizer.Builder builder = TorchOptimizer.builder(new Model().module).add(Rule.sgd(1));
    assertThatThrownBy(() -> builder.add(Rule.sgd(2), (_, _) -> true))
        .hasMessageContaining("Group 1 takes no parameter");
  }

  static Stream<Arguments> unfit() {
    return Stream.of(
        arguments(torch.ones(2, 3).t().requires_grad_(), "its weight is not contiguous"),
        arguments(torch.ones(2).to(ScalarType.Double).requires_grad_(), "its weight is F64"),
        arguments(torch.ones(2).requires_grad_().to(ScalarType.BFloat16), "not a leaf"),
        arguments(torch.ones(2, 2).to_sparse().requires_grad_(), "its weight is not contiguous"),
        arguments(new Tensor(), "closed or undefined"));
  }

  @ParameterizedTest(name = "{1}")
  @MethodSource("unfit")
  void refusesWhatItCannotUpdateInPlace(Tensor weight, String reason) {
    assertThatThrownBy(() -> of(weight, Rule.sgd(1)))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll("'w'", reason);
  }

  @Test
  void refusesGradientsThatItWouldMisread() {
    Tensor weight = torch.ones(2, 2).requires_grad_();
    Tensor gradient = torch.ones(2, 2);
    try (TorchOptimizer optimizer = of(weight, Rule.sgd(1))) {
      weight.mutable_grad().put(gradient);
      optimizer.step();
      weight.mutable_grad().put(gradient.t());
      assertThatThrownBy(optimizer::step).hasMessageContaining("gradient is not contiguous");
      weight.mutable_grad().put(gradient.to_sparse());
      assertThatThrownBy(optimizer::step).hasMessageContaining("addSparse");
    }
    assertThat(floats(weight)).containsOnly(0f);
  }

  @Test
  void refusesToLeaveAParameterOut() {
    TorchOptimizer.Builder builder =
        TorchOptimizer.builder(new Model().module)
            .add(Rule.sgd(1), (name, _) -> !name.equals("head.bias"));
    assertThatThrownBy(builder::build).hasMessageContaining("'head.bias': no group takes it");
  }

  /** A step that held on to each gradient would keep 640 MiB. */
  @Test
  void staysFlatOverTenThousandStepsWithNewGradients() {
    Tensor weight = torch.ones(1 << 14).requires_grad_();
    long resident = 0;
    try (TorchOptimizer optimizer = of(weight, Rule.adamW(1e-3))) {
      for (int i = 0; i < 12_000; i++) {
        if (i == 2_000) {
          resident = Pointer.physicalBytes();
        }
        try (Tensor gradient = torch.ones(1 << 14)) {
          weight.mutable_grad().put(gradient);
        }
        optimizer.step();
      }
      assertThat(Pointer.physicalBytes() - resident).isLessThan(48 << 20);
    }
  }

  private static TorchOptimizer of(Tensor weight, Rule rule) {
    return TorchOptimizer.builder(Map.of("w", weight)).add(rule).build();
  }

  private static TorchOptimizer adamW(Model model) {
    return TorchOptimizer.builder(model.module).add(Rule.adamW(0.01)).build();
  }
}
