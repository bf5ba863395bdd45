package dev.descent.pytorch;

import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.bytedeco.pytorch.Tensor;

/**
 * Lets a sharded optimizer send gradients during the backward pass, as DDP does. They stay with
 * their parameters, and are sent again if the user changes one before the step.
 */
final class OverlappedGradients implements GradientHooks.Listener {
  private final Consumer<String> ready;
  private final Runnable cancel;

  /** These also keep each gradient's memory alive while it is being sent. */
  private final Map<TorchParameter, WatchedTensor> sent = new HashMap<>();

  OverlappedGradients(Consumer<String> ready, Runnable cancel) {
    this.ready = ready;
    this.cancel = cancel;
  }

  @Override
  public void afterAccumulation(TorchParameter parameter, int pass, boolean passHasEnded) {
    if (passHasEnded) {
      return; // The pass that is starting will add to it.
    }
    ready.accept(parameter.name());
    WatchedTensor old = sent.remove(parameter);
    if (old != null) {
      old.close();
    }
    Tensor gradient = parameter.tensor().grad();
    if (WatchedTensor.canWatch(gradient)) {
      sent.put(parameter, new WatchedTensor(gradient));
    } else if (gradient.numel() > 0) {
      cancel.run();
    }
  }

  @Override
  public void beforeStep() {
    if (sent.values().stream().anyMatch(WatchedTensor::mayHaveChanged)) {
      cancel.run();
    }
  }

  @Override
  public void reset() {
    sent.values().forEach(WatchedTensor::close);
    sent.clear();
  }
}
