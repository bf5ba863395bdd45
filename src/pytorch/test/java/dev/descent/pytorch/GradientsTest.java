package dev.descent.pytorch;

import static dev.descent.pytorch.Model.floats;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.Rule;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.global.torch;
import org.junit.jupiter.api.Test;

/** Which gradients are new, whoever wrote them and whatever they share. */
class GradientsTest {
  private final Tensor q = torch.ones(4, 4).requires_grad_();
  private final Tensor k = torch.ones(4, 4).requires_grad_();

  @Test
  void aGradientThatSharedAVersionCounterIsNotTakenForNew() {
    try (TorchOptimizer optimizer = zeroing(Rule.adamW(0.1))) {
      backward(torch.cat(new TensorVector(q, k)));
      optimizer.step();
      float[] afterFirst = floats(k);
      for (int i = 0; i < 3; i++) {
        backward(q);
        optimizer.step();
      }
      assertThat(floats(k)).isEqualTo(afterFirst);
      backward(k.mul(new Scalar(0))); // A gradient of zeros is still a gradient.
      optimizer.step();
      assertThat(List.of(optimizer.stepCount("q"), optimizer.stepCount("k")))
          .containsExactly(4L, 2L);
    }
  }

  @Test
  void twoGradientsInOneMemoryBothTrain() {
    try (TorchOptimizer optimizer = zeroing(Rule.sgd(0.25))) {
      for (int i = 0; i < 4; i++) {
        if (i == 2) {
          optimizer.zeroGrad();
        }
        backward(q.view(16).add(k.view(16)));
        assertThat(q.grad().is_alias_of(k.grad())).isEqualTo(i % 2 == 0);
        optimizer.step();
      }
    }
    assertThat(floats(q)).isEqualTo(floats(k)).containsOnly(0f);
  }

  @Test
  void aZeroedGradientIsUsedAfterAWriteThatAutogradDoesNotSee() {
    try (TorchOptimizer optimizer = zeroing(Rule.sgd(1))) {
      backward(q.mul(k));
      FloatPointer raw = k.grad().data_ptr_float();
      optimizer.step();
      q.grad().data().fill_(new Scalar(2));
      raw.put(15, 3);
      optimizer.step();
    }
    assertThat(floats(q)).containsOnly(-2f);
    assertThat(floats(k)).endsWith(0, -3);
  }

  @Test
  void aWatchedTensorSeesEveryWriteAndNoRead() {
    backward(q);
    List<Consumer<Tensor>> writes =
        List.of(
            gradient -> gradient.view(16).mul_(new Scalar(1)),
            gradient -> gradient.data().zero_(),
            gradient -> gradient.data_ptr_float().put(1),
            _ -> torch.clip_grad_norm_(q, 0.1));
    long address = TorchMemory.address(q.grad());
    for (Consumer<Tensor> write : writes) {
      assertThat(WatchedTensor.canWatch(q.grad())).isTrue();
      try (WatchedTensor watched = new WatchedTensor(q.grad())) {
        q.grad().norm().item_float();
        assertThat(watched.mayHaveChanged()).isFalse();
        write.accept(q.grad());
        assertThat(watched.mayHaveChanged()).isTrue();
      }
    }
    assertThat(TorchMemory.address(q.grad())).as("nothing was copied").isEqualTo(address);
    assertThat(WatchedTensor.canWatch(torch.from_blob(new FloatPointer(4L), 4L))).isFalse();
  }

  @Test
  void overlapIsCancelledOnlyAfterAChange() {
    List<String> events = new ArrayList<>();
    try (TorchSource source = new TorchSource(Map.of("q", q, "k", k), null, List.of(), false);
        GradientHooks hooks =
            new GradientHooks(
                this,
                source.memory(),
                new OverlappedGradients(events::add, () -> events.add("cancel")))) {
      hooks.install(source.parameters());
      for (int pass = 0; pass < 2; pass++) {
        backward(q.tanh().mul(k));
      }
      hooks.beforeStep();
      assertThat(events).containsExactly("k", "k");
      torch.clip_grad_norm_(new TensorVector(q, k), 0.1);
      hooks.beforeStep();
      assertThat(events).endsWith("cancel");
    }
  }

  private TorchOptimizer zeroing(Rule rule) {
    return TorchOptimizer.builder(Map.of("q", q, "k", k)).add(rule).zeroGradients().build();
  }

  /** The product makes a contiguous gradient, which autograd hands on without a copy. */
  private static void backward(Tensor output) {
    try (PointerScope _ = new PointerScope()) {
      output.mul(torch.ones_like(output)).sum().backward();
    }
  }
}
