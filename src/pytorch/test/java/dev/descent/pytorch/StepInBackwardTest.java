package dev.descent.pytorch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.distributed.WorkerThreads;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorBase;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.VoidTensorHook;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** The adapter's part. PartialStepContract covers every rule and storage on both back ends. */
class StepInBackwardTest {
  @TempDir Path folder;

  static Stream<Arguments> runs() {
    return Stream.of(
        Arguments.of(Rule.adamW(0.01), Storage.COMPACT, ScalarType.BFloat16),
        Arguments.of(Rule.lamb(0.01), Storage.FULL, ScalarType.Float));
  }

  @ParameterizedTest
  @MethodSource("runs")
  void theCheckpointHasTheBytesOfAnOrdinaryRun(Rule rule, Storage storage, ScalarType type) {
    UnaryOperator<TorchOptimizer.Builder> settings =
        builder ->
            builder
                .add(Rule.sgd(0.1), (name, _) -> name.equals("layer3"))
                .add(rule)
                .storage(storage)
                .schedule(Schedule.warmup(5))
                .averageWeights(0.5)
                .zeroGradients();
    try (DeepModel kept = new DeepModel(type);
        DeepModel freed = new DeepModel(type);
        TorchOptimizer plain = settings.apply(TorchOptimizer.builder(kept.weights)).build();
        TorchOptimizer early =
            settings.apply(TorchOptimizer.builder(freed.weights)).stepInBackward().build()) {
      for (int step = 0; step < 4; step++) {
        for (DeepModel model : List.of(kept, freed)) {
          model.get("frozen").set_requires_grad(step == 1 || step == 3);
          model.backward(step);
        }
        assertThat(freed.layersWithGradients()).isLessThan(DeepModel.LAYERS / 2);
        plain.step();
        early.step();
        assertThat(freed.layersWithGradients()).isZero();
        assertThat(early.state("unused")).isEmpty();
      }
      plain.save(folder.resolve("plain"));
      early.save(folder.resolve("early"));
    }
    assertThat(folder.resolve("early")).hasSameBinaryContentAs(folder.resolve("plain"));
  }

  @Test
  void zeroingDoesNotEraseAGradientThatAutogradStillNeeds() {
    try (DeepModel model = new DeepModel(ScalarType.Float);
        TorchOptimizer early =
            TorchOptimizer.builder(model.weights)
                .add(Rule.sgd(1))
                .zeroGradients()
                .stepInBackward()
                .build()) {
      Tensor sum = model.get("layer0").view(-1);
      for (int i = 1; i < DeepModel.LAYERS; i++) { // All their gradients have one memory.
        sum = sum.add(model.get("layer" + i).view(-1));
      }
      float before = Model.floats(model.get("layer0"))[0];
      sum.mul(torch.ones_like(sum)).sum().backward();
      early.step();
      assertThat(Model.floats(model.get("layer0"))[0]).isEqualTo(before - 1);
    }
  }

  @Test
  void aParameterThatWasUnusedAtFirstTrainsOnceItIsUsed() {
    Model expected = new Model();
    Model model = new Model();
    try (TorchOptimizer plain = adam(expected).build();
        TorchOptimizer early = adam(model).stepInBackward().build()) {
      for (Model each : List.of(expected, model)) {
        each.hidden.forward(torch.ones(1, 5)).mul(each.head.bias().sum()).sum().backward();
      }
      plain.step();
      early.step();
      expected.train(plain, 0, 3);
      model.train(early, 0, 3);
      assertThat(early.stepCount("head.weight")).isEqualTo(3);
    }
    assertThat(model.weights()).isEqualTo(expected.weights());
  }

  @Test
  void aFailedBackwardPassIsNeverSavedAndCanBeUndoneOrFinished() {
    Path file = folder.resolve("run.safetensors");
    try (DeepModel kept = new DeepModel(ScalarType.Float);
        DeepModel freed = new DeepModel(ScalarType.Float);
        TorchOptimizer plain = TorchOptimizer.builder(kept.weights).add(Rule.sgd(1e5)).build();
        TorchOptimizer early =
            TorchOptimizer.builder(freed.weights).add(Rule.sgd(1e5)).stepInBackward().build()) {
      early.save(file);
      failHalfway(freed);
      assertThat(freed.distanceTo(kept)).isPositive();
      List<Runnable> refused =
          List.of(
              () -> early.save(file),
              () -> early.saveState(file),
              () -> early.saveWeights(folder.resolve("weights")),
              () -> early.setLearningRate(0, 1),
              early::zeroGrad);
      refused.forEach(
          call -> assertThatThrownBy(call::run).hasMessageContaining("in the middle of a step"));
      early.load(file);
      assertThat(freed.distanceTo(kept)).isZero();
      failHalfway(freed);
      early.step();
      failHalfway(kept);
      plain.step();
      assertThat(freed.distanceTo(kept)).isZero();
      early.save(file);
    }
  }

  @Test
  void aCheckpointThatLacksAnUpdatedParameterCannotUndoAFailedPass() {
    Path file = folder.resolve("run.safetensors");
    try (DeepModel model = new DeepModel(ScalarType.Float);
        TorchOptimizer early =
            TorchOptimizer.builder(model.weights).add(Rule.sgd(1)).stepInBackward().build()) {
      model.get("layer5").set_requires_grad(false);
      early.save(file);
      model.get("layer5").set_requires_grad(true);
      failHalfway(model);
      assertThatThrownBy(() -> early.load(file)).hasMessageContainingAll("'layer5'", "step()");
      assertThatThrownBy(() -> early.save(file)).hasMessageContaining("in the middle of a step");
    }
  }

  @Test
  void aSecondPassIsRefusedBeforeItChangesAnything() {
    Model expected = new Model();
    Model model = new Model();
    try (TorchOptimizer plain = adam(expected).build();
        TorchOptimizer early = adam(model).stepInBackward().build()) {
      // autograd.grad accumulates nothing, so it is not the first pass.
      torch.grad(new TensorVector(model.loss(7)), model.module.parameters());
      model.loss(0).backward();
      assertThatThrownBy(() -> model.loss(1).backward())
          .hasMessageContainingAll("second backward pass", "stepInBackward()");
      early.step();
      expected.train(plain, 0, 2);
      model.train(early, 1, 2);
    }
    assertThat(model.weights()).isEqualTo(expected.weights());
  }

  @Test
  void aNestedPassIsRefusedByName() {
    try (DeepModel model = new DeepModel(ScalarType.Float);
        TorchOptimizer _ =
            TorchOptimizer.builder(model.weights).add(Rule.sgd(1)).stepInBackward().build()) {
      assertThatThrownBy(() -> model.backwardWithCheckpoint(0))
          .hasMessageContainingAll("gradient checkpointing", "stepInBackward()");
    }
  }

  @Test
  void clippingOrDroppingTheGradientsAfterBackwardThrows() {
    Model model = new Model();
    try (TorchOptimizer early = adam(model).stepInBackward().build()) {
      model.backward(0);
      torch.clip_grad_norm_(model.module.parameters(), 1e9);
      assertThatThrownBy(early::step)
          .hasMessageContainingAll("clip_grad_norm_", "stepInBackward()");
      early.step();
      model.backward(1);
      model.module.zero_grad(true);
      assertThatThrownBy(early::step).hasMessageContaining("zero_grad");
    }
  }

  @Test
  void aNonFiniteGradientIsReportedByTheStepAndTheRunGoesOn() {
    Model model = new Model();
    try (TorchOptimizer early = adam(model).stepInBackward().build()) {
      model.loss(0).mul(new Scalar(Double.NaN)).backward();
      assertThatThrownBy(early::step).isInstanceOf(NonFiniteException.class);
      model.loss(1).backward();
      early.step();
      assertThat(early.report().steps()).isEqualTo(2);
    }
  }

  @Test
  void whatCannotStepInBackwardIsRefusedByName() {
    Model model = new Model();
    WorkerThreads.run(
        1,
        worker -> {
          Map.of(
                  "clipNorm", adam(model).clipNorm(1),
                  "lossScaling", adam(model).lossScaling(LossScaling.dynamic()),
                  "shardGradients()", adam(model).shard(worker),
                  "addSparse",
                      TorchOptimizer.builder(Map.of("w", model.head.weight()))
                          .addSparse(Rule.sgd(1), (_, _) -> true))
              .forEach(
                  (name, builder) ->
                      assertThatIllegalArgumentException()
                          .isThrownBy(builder.stepInBackward()::build)
                          .withMessageContainingAll("stepInBackward()", name));
          return null;
        });
  }

  private static TorchOptimizer.Builder adam(Model model) {
    return TorchOptimizer.builder(model.module).add(Rule.adam(0.01));
  }

  private static void failHalfway(DeepModel model) {
    try (PointerScope _ = new PointerScope()) {
      VoidTensorHook failure =
          new VoidTensorHook() {
            @Override
            public void call(TensorBase gradient) {
              throw new IllegalStateException("No memory");
            }
          };
      Tensor loss = model.loss(0, activation -> activation.register_hook(failure));
      assertThatThrownBy(loss::backward).hasMessageContaining("No memory");
    }
  }
}
