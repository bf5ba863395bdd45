package dev.descent.adapter;

import dev.descent.Optimizer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Collects final gradients during backward, applies them a bucket at a time with {@link
 * Optimizer#partialStep}, and frees them. Call it inside {@link ParameterSource#run}.
 */
final class BackwardSteps {
  /** Enough work to hide the cost of waking the threads. */
  private static final long CPU_BUCKET = 4 << 20;

  /** Enough work to hide the cost of the launches. */
  private static final long CUDA_BUCKET = 32 << 20;

  private final ParameterSource source;
  private final ModelBinding binding;
  private final Optimizer optimizer;
  private final long bucketBytes;

  /** These gradients stay with their parameters, so a step takes them as it takes any other. */
  private final List<TrackedParameter> bucket = new ArrayList<>();

  private long waitingBytes;
  private boolean begun;

  /** The parameters whose gradients have been final in this step. */
  private final Set<String> reached = new HashSet<>();

  /** The parameters that were given state for this step, before any was known to need it. */
  private List<TrackedParameter> provisional = List.of();

  /** The parameters that did not need such state. If they ever train, the step gives it to them. */
  private final Set<String> unused = new HashSet<>();

  BackwardSteps(ParameterSource source, ModelBinding binding) {
    this.source = source;
    this.binding = binding;
    optimizer = binding.optimizer();
    bucketBytes = source.device().isCuda() ? CUDA_BUCKET : CPU_BUCKET;
  }

  /** Notes a final gradient, and applies all that wait once they fill a bucket. */
  void add(TrackedParameter parameter) {
    if (reached.contains(parameter.name())) {
      throw new IllegalStateException(
          "Parameter '%s' has a second gradient in one step. stepInBackward() cannot accumulate gradients; call step() after each backward pass"
              .formatted(parameter.name()));
    }
    Gradient gradient = parameter.isTrainable() ? parameter.source().gradient() : null;
    if (gradient == null) {
      return;
    }
    if (!begun) {
      begin();
    }
    reached.add(parameter.name());
    if (parameter.added != null) {
      bucket.add(parameter);
      waitingBytes += gradient.values().byteSize();
    }
    if (waitingBytes >= bucketBytes) {
      applyBucket();
    }
  }

  boolean hasBegun() {
    return begun;
  }

  /** Ends a step that the optimizer has finished. */
  void end() {
    List<TrackedParameter> idle =
        provisional.stream()
            .filter(p -> p.added != null && optimizer.stepCount(p.name()) == 0)
            .toList();
    idle.forEach(parameter -> unused.add(parameter.name()));
    reset();
    binding.forget(idle);
  }

  /** Forgets the step, as after a load. */
  void reset() {
    provisional = List.of();
    bucket.clear();
    waitingBytes = 0;
    reached.clear();
    begun = false;
  }

  /**
   * Gives all new parameters their state in one call, and not bucket by bucket. They are then in
   * the order that an ordinary step gives them, and memory runs out before any update if at all.
   */
  private void begin() {
    List<TrackedParameter> stateless =
        binding.index().all().stream().filter(p -> p.added == null && p.isTrainable()).toList();
    boolean anyNew = stateless.stream().anyMatch(p -> !unused.contains(p.name()));
    binding.unbindGradients();
    binding.update(parameter -> anyNew && parameter.isTrainable());
    provisional = anyNew ? stateless : List.of();
    // With no gradient, this only opens the step. Then a small model is refused what a large one
    // is.
    optimizer.partialStep(source.stream());
    begun = true;
  }

  private void applyBucket() {
    List<TrackedParameter> bound = new ArrayList<>();
    for (TrackedParameter parameter : bucket) {
      Gradient gradient = parameter.source().gradient();
      if (gradient != null) {
        optimizer.setGradient(parameter.name(), gradient.values());
        bound.add(parameter);
      }
    }
    optimizer.partialStep(source.stream());
    bucket.clear();
    waitingBytes = 0;
    for (TrackedParameter parameter : bound) {
      parameter.source().afterStep(false);
      parameter.source().clearGradient();
    }
  }
}
