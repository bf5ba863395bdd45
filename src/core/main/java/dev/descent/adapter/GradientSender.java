package dev.descent.adapter;

import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Collects final gradients during backward, sends them to their owners a bucket at a time, and
 * frees them. A gradient that waits here stays its parameter's own, so the framework can still add
 * to it, replace it or drop it.
 */
final class GradientSender {
  private final DataParallelOptimizer optimizer;
  private final Set<String> waiting = new HashSet<>();

  /** The bytes that have become ready since the workers last met. */
  private long newBytes;

  /** The parameters with a gradient in their owners' sums. */
  private final Set<String> sent = new HashSet<>();

  /** Each frees a gradient of the bucket that is being sent. */
  private final List<Runnable> inFlight = new ArrayList<>();

  GradientSender(DataParallelOptimizer optimizer) {
    this.optimizer = optimizer;
  }

  /** Notes a final gradient, and sends all that wait once they fill a bucket. */
  void add(TrackedParameter parameter, ModelIndex index, long stream) {
    Tensor gradient = sendable(parameter);
    if (gradient != null && waiting.add(parameter.name())) {
      newBytes += gradient.byteSize();
    }
    if (newBytes >= optimizer.sendBytes()) {
      newBytes = 0;
      send(index, stream);
    }
  }

  boolean hasSent(TrackedParameter parameter) {
    return sent.contains(parameter.name());
  }

  /** Forgets what was sent of a parameter that has been frozen since. */
  void discard(TrackedParameter parameter) {
    if (sent.remove(parameter.name())) {
      optimizer.discardSentGradients(parameter.name()::equals);
    }
  }

  /** Starts afresh. The optimizer must have stopped reading the gradients. */
  void reset() {
    waiting.clear();
    sent.clear();
    newBytes = 0;
    freeInFlight();
  }

  private void send(ModelIndex index, long stream) {
    Map<String, Tensor> gradients = new HashMap<>();
    for (String name : waiting) {
      Tensor gradient = sendable(index.find(name));
      if (gradient != null) {
        gradients.put(name, gradient);
      }
    }
    Set<String> taken = optimizer.sendGradients(gradients, stream);
    freeInFlight();
    waiting.removeAll(taken);
    sent.addAll(taken);
    taken.forEach(name -> inFlight.add(index.get(name).source().takeGradient()));
  }

  /** Returns null if there is no gradient, or if only a step can deal with the parameter. */
  private static @Nullable Tensor sendable(@Nullable TrackedParameter parameter) {
    if (parameter == null
        || parameter.added == null
        || !parameter.isTrainable()
        || parameter.differsFrom(parameter.added)) {
      return null;
    }
    Gradient gradient = parameter.source().gradient();
    return gradient == null || gradient.rows() != null ? null : gradient.values();
  }

  private void freeInFlight() {
    while (!inFlight.isEmpty()) {
      inFlight.removeLast().run();
    }
  }
}
