package dev.descent.pytorch;

import java.util.HashSet;
import java.util.Set;
import java.util.function.Consumer;
import org.bytedeco.pytorch.Tensor;
import org.jspecify.annotations.Nullable;

/**
 * Hands each gradient to an optimizer that uses it and frees it during the backward pass.
 *
 * <p>Code that edits the gradients after backward, such as {@code clip_grad_norm_} or {@code
 * zero_grad}, would then skip most of them in silence. So the smallest gradient stays with its
 * parameter as a canary, and the step throws if anything has written to, replaced or dropped it.
 */
final class FreedGradients implements GradientHooks.Listener {
  private static final int NO_PASS = -1;

  private record Canary(TorchParameter parameter, long bytes, WatchedTensor gradient) {
    boolean isIntact() {
      return !gradient.mayHaveChanged() && gradient.sharesStorageWith(parameter.tensor().grad());
    }
  }

  private final Consumer<TorchParameter> ready;
  private final boolean stepsInBackward;

  /** The optimizer may take these parameters' gradients at any time, so none can be the canary. */
  private final Set<TorchParameter> handedOver = new HashSet<>();

  private @Nullable Canary canary;
  private boolean edited;
  private int firstPass = NO_PASS;

  /** Without {@code stepsInBackward} the gradients are sharded, and may be accumulated. */
  FreedGradients(Consumer<TorchParameter> ready, boolean stepsInBackward) {
    this.ready = ready;
    this.stepsInBackward = stepsInBackward;
  }

  @Override
  public void beforeAccumulation(TorchParameter parameter, int pass) {
    if (stepsInBackward && firstPass != NO_PASS && pass != firstPass) {
      throw new IllegalStateException(
          "A second backward pass cannot run before step(): stepInBackward() has used the first"
              + " one's gradients, so it cannot accumulate them. Call step() after each pass, and do"
              + " not nest passes, as reentrant gradient checkpointing does");
    }
    if (canary != null && canary.parameter.equals(parameter)) {
      checkAndDropCanary(); // Autograd is about to add a micro-batch to it.
    }
  }

  @Override
  public void afterAccumulation(TorchParameter parameter, int pass, boolean passHasEnded) {
    firstPass = firstPass == NO_PASS ? pass : firstPass;
    Tensor gradient = parameter.tensor().grad();
    Canary old = canary;
    // The last gradient of a pass is not reported before the step, so it would leave no canary.
    boolean isBetter = old == null || (gradient.nbytes() < old.bytes && !passHasEnded);
    if (!isBetter || handedOver.contains(parameter) || !WatchedTensor.canWatch(gradient)) {
      handOver(parameter);
      return;
    }
    checkAndDropCanary();
    parameter.unshareGradient(); // Our own use of another gradient must not look like a write.
    canary = new Canary(parameter, gradient.nbytes(), new WatchedTensor(gradient));
    if (old != null) {
      handOver(old.parameter);
    }
  }

  @Override
  public void beforeStep() {
    checkAndDropCanary();
    if (!edited) {
      return;
    }
    edited = !stepsInBackward; // A step that has begun cannot be dropped, so it may be finished.
    throw new IllegalStateException(
        "The gradients were changed after backward, as by clip_grad_norm_ or the model's zero_grad, but "
            + (stepsInBackward
                ? "stepInBackward() has applied most of them by then. To clip, use the stage clipValue. Another step() finishes this one"
                : "shardGradients() has sent most of them by then. To clip, use the stage clipNorm. To drop them, call the optimizer's zeroGrad() on every worker"));
  }

  @Override
  public void reset() {
    dropCanary();
    handedOver.clear();
    edited = false;
    firstPass = NO_PASS;
  }

  private void handOver(TorchParameter parameter) {
    handedOver.add(parameter);
    ready.accept(parameter);
  }

  private void checkAndDropCanary() {
    if (canary != null) {
      edited |= !canary.isIntact();
      canary.gradient.unmark(); // autograd.grad runs the hooks too, and writes nothing.
    }
    dropCanary();
  }

  private void dropCanary() {
    if (canary != null) {
      canary.gradient.close();
      canary = null;
    }
  }
}
