package dev.descent.internal.plan;

import org.jspecify.annotations.Nullable;

/** Runs a {@link Plan} on one back end. Its caller has checked the input, and holds a lock. */
public interface Engine extends AutoCloseable {
  /** Sets a slot's gradient for the coming steps. Without one, as at first, it is left alone. */
  void bind(int slot, @Nullable GradientSpans gradient);

  /** Sets a group's learning rate, before the schedule, for the coming steps. */
  void setLearningRate(int group, double rate);

  /** Sets a group's settings for the coming steps, apart from its rate. Its states are the same. */
  void setRule(int group, RuleSpec rule);

  /** Sets the first factor on the gradients for the coming steps. */
  void setGradientScale(double scale);

  /** Returns whether a CUDA graph holds a step, and so this engine's memory. */
  boolean wasCaptured();

  /**
   * Sends changed rates, settings and the gradient scale to the device in stream order, as a step
   * also does.
   */
  void publishLearningRates(long stream);

  /** Runs a step or a part of one, or queues it on the stream. */
  void step(StepPart part, long stream);

  /** Returns and forgets the faults that can be seen without waiting, or null if there are none. */
  @Nullable Faults takeFaults();

  /** Returns the bytes of working memory whose size follows the tensors' sizes. */
  long scratchBytes();

  @Override
  void close();
}
