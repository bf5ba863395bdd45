package dev.descent.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.util.passthrough.PassthroughNDManager;
import dev.descent.LossScaling;
import dev.descent.Rule;
import java.nio.file.Path;
import java.util.Map;
import java.util.function.Consumer;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class RefusalsTest {
  private final DescentOptimizer sgd = DescentOptimizer.of(Rule.sgd(0.5));

  @ParameterizedTest
  @EnumSource
  void aWeightThatIsNotContiguous(Route route) {
    try (Bowl bowl = new Bowl().with("skew", m -> m.ones(new Shape(2, 3)).transpose())) {
      bowl.array("skew").setName("skew");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> bowl.train(route, sgd).step("skew"))
          .withMessageContainingAll("skew", "not contiguous");
      assertThat(bowl.values("skew")).containsOnly(1);
    }
  }

  @ParameterizedTest
  @EnumSource
  void aWeightOfDoubles(Route route) {
    try (Bowl bowl = new Bowl().with("wide", m -> m.ones(new Shape(2), DataType.FLOAT64))) {
      bowl.array("wide").setName("wide");
      bowl.with("a", 2).train(route, sgd).backward("wide", NDArray::sum);
      // DJL's own trainer would first fail to read its check sum as a float.
      assertThatIllegalArgumentException()
          .isThrownBy(
              route == Route.FUSED
                  ? bowl::step
                  : () ->
                      sgd.update(
                          bowl.parameters.get("wide").getId(),
                          bowl.array("wide"),
                          bowl.array("wide").getGradient()))
          .withMessageContainingAll("wide", "F64");
    }
  }

  @Test
  void anArrayOfAnotherEngine() {
    NDArray foreign = PassthroughNDManager.INSTANCE.create(new float[] {1});
    assertThatIllegalArgumentException()
        .isThrownBy(() -> sgd.update("alien", foreign, foreign))
        .withMessageContainingAll("alien", "PyTorch");
  }

  @Test
  void aGradientOfAnotherShape() {
    try (Bowl bowl = new Bowl().with("a", 4).with("b", 3)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> sgd.update("short", bowl.array("a"), bowl.array("b")))
          .withMessageContainingAll("short", "shape");
    }
  }

  @Test
  void aTrainerOnOtherDevicesOrWithAnotherOptimizer() {
    try (Bowl bowl = new Bowl()) {
      Device[] two = {Device.cpu(), Device.gpu(0)};
      assertThatIllegalArgumentException()
          .isThrownBy(() -> new DescentTrainer(bowl.model, Bowl.config(sgd).optDevices(two)))
          .withMessageContainingAll("bowl", "gpu(0)", "optDevices");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> new DescentTrainer(bowl.model, Bowl.config(Optimizer.adam().build())))
          .withMessageContaining("DescentOptimizer.of");
    }
  }

  @Test
  void aCopyOfAnAttachedModelsWeight() {
    try (Bowl bowl = new Bowl().with("a", 2).train(Route.ATTACHED, sgd)) {
      NDArray copy = bowl.array("a").duplicate();
      assertThatIllegalArgumentException()
          .isThrownBy(() -> sgd.update(bowl.parameters.get("a").getId(), copy, copy))
          .withMessageContaining("'a'");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> sgd.update("stranger", copy, copy))
          .withMessageContaining("not in the model 'bowl'");
    }
  }

  @Test
  void whatNeedsTheModelWithoutIt() {
    DescentOptimizer clipping = DescentOptimizer.builder(Rule.sgd(1)).clipNorm(1).build();
    try (Bowl bowl = new Bowl().with("a", 2).train(Route.DROP_IN, clipping)) {
      assertThatIllegalStateException()
          .isThrownBy(() -> bowl.step("a"))
          .withMessageContainingAll("clipNorm", "attach(model)");
      assertThat(bowl.values("a")).isEqualTo(Bowl.start(2));
    }
  }

  @Test
  void controlsAndStagesThatNeedTheModelWithoutIt() {
    Path file = Path.of("unused");
    Map<String, ThrowingCallable> controls =
        Map.ofEntries(
            Map.entry("report", sgd::report),
            Map.entry("zeroGrad", sgd::zeroGrad),
            Map.entry("lossScale", sgd::lossScale),
            Map.entry("allocateState", sgd::allocateState),
            Map.entry("state", () -> sgd.state("a")),
            Map.entry("stepCount", () -> sgd.stepCount("a")),
            Map.entry("setStepCount", () -> sgd.setStepCount("a", 1)),
            Map.entry("swapInAverage", sgd::swapInAverage),
            Map.entry("swapOutAverage", sgd::swapOutAverage),
            Map.entry("save", () -> sgd.save(file)),
            Map.entry("saveState", () -> sgd.saveState(file)),
            Map.entry("load", () -> sgd.load(file)),
            Map.entry("averageWeights", () -> dropIn(b -> b.averageWeights(0.9))),
            Map.entry("lossScaling", () -> dropIn(b -> b.lossScaling(LossScaling.dynamic()))));
    controls.forEach(
        (name, call) ->
            assertThatIllegalStateException()
                .isThrownBy(call)
                .withMessageContaining(name + " needs the whole model"));
  }

  private static void dropIn(Consumer<dev.descent.Stages.Builder> stages) {
    DescentOptimizer optimizer = DescentOptimizer.builder(Rule.sgd(1)).stages(stages).build();
    try (Bowl bowl = new Bowl().with("a", 2).train(Route.DROP_IN, optimizer)) {
      bowl.step("a");
    }
  }

  @Test
  void aGroupThatTakesNothingAndASettingOutOfRange() {
    DescentOptimizer misspelt =
        DescentOptimizer.builder(Rule.sgd(1)).group(n -> n.endsWith("bais"), Rule.sgd(2)).build();
    try (Bowl bowl = new Bowl().with("bias", 2).train(Route.FUSED, misspelt)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> bowl.step("bias"))
          .withMessageContainingAll("Group 1", "[bias]");
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> DescentOptimizer.builder(Rule.sgd(1)).clipNorm(-1).build())
        .withMessageContaining("clipNorm");
  }
}
