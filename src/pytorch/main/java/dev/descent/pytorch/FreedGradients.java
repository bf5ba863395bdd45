package dev.descent.pytorch;

import java.util.function.Consumer;
import org.bytedeco.pytorch.Tensor;
import org.jspecify.annotations.Nullable;

/**
 * Hands each gradient to an optimizer that uses it and frees it during the backward pass.
 *
 * <p>Code that edits the gradients after backward, such as {@code clip_grad_norm_}, would then skip
 * most of them in silence. So the smallest gradient stays with its parameter as a canary, and the
 * step throws if anything has written to it.
 */
final class FreedGradients implements GradientHooks.Listener {
  private static final int NO_PASS = -1;

  private record Canary(TorchParameter parameter, long bytes, WatchedTensor gradient) {}

  private final Consumer<TorchParameter> ready;
  private final boolean stepsInBackward;
  private @Nullable Canary canary;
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
              + " one's gradients, so it cannot accumulate them. Call step() after each pass");
    }
    if (canary != null && canary.parameter.equals(parameter)) {
      dropCanary(); // Autograd is about to add a micro-batch to it.
    }
  }

  @Override
  public void afterAccumulation(TorchParameter parameter, int pass, boolean passHasEnded) {
    firstPass = firstPass == NO_PASS ? pass : firstPass;
    Tensor gradient = parameter.tensor().grad();
    Canary old = canary;
    if ((old != null && gradient.nbytes() >= old.bytes) || !WatchedTensor.canWatch(gradient)) {
      ready.accept(parameter);
      return;
    }
    dropCanary();
    parameter.unshareGradient(); // Our own use of another gradient must not look like a write.
    canary = new Canary(parameter, gradient.nbytes(), new WatchedTensor(gradient));
    if (old != null) {
      ready.accept(old.parameter);
    }
  }

  @Override
  public void beforeStep() {
    boolean edited = canary != null && canary.gradient.mayHaveChanged();
    dropCanary();
    if (edited) {
      throw new IllegalStateException(
          "The gradients were edited after backward, as by clip_grad_norm_, but %s has freed most of them by then. Use a stage, such as %s"
              .formatted(
                  stepsInBackward ? "stepInBackward()" : "shardGradients()",
                  stepsInBackward ? "clipValue" : "clipNorm"));
    }
  }

  @Override
  public void reset() {
    dropCanary();
    firstPass = NO_PASS;
  }

  private void dropCanary() {
    if (canary != null) {
      canary.gradient.close();
      canary = null;
    }
  }
}
