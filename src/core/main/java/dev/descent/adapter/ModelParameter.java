package dev.descent.adapter;

import dev.descent.Tensor;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * One named parameter of a {@link ParameterSource}. Its memory is asked for only once it is
 * trainable, so a frozen parameter may have a type or a layout that Descent cannot train.
 */
public interface ModelParameter {
  /** Returns the error for a parameter that cannot be trained, worded as Descent's own are. */
  static IllegalArgumentException refuse(String name, String reason) {
    return new IllegalArgumentException("Parameter '" + name + "': " + reason);
  }

  /** Returns the name that groups, checkpoints and messages use. It is unique in the model. */
  String name();

  /** Returns a value that is equal for all names of one tied tensor, and for no others. */
  default Object identity() {
    return name();
  }

  /** Returns false while the parameter is frozen. */
  boolean isTrainable();

  /**
   * Returns true if the parameter is known to get sparse gradients. Its group is then checked when
   * the optimizer is built, and not at its first gradient.
   */
  default boolean isSparse() {
    return false;
  }

  /**
   * Returns the weight's memory. Return the same object until the framework moves the weight. Then
   * close it, so that nothing more is written there, and return a new one.
   */
  Tensor weight();

  /**
   * Returns the gradient, or null if backward has not reached the parameter since the gradient was
   * last cleared or {@linkplain #afterStep zeroed}. A step is quickest if this returns the same
   * object for as long as the memory is the same.
   */
  @Nullable Gradient gradient();

  /**
   * Called after each step that was given this parameter's gradient, even a skipped one.
   *
   * @param zeroed whether the step has filled the gradient's values with zeros
   */
  default void afterStep(boolean zeroed) {}

  /** Discards the gradient, so that {@link #gradient} returns null until the next backward pass. */
  void clearGradient();

  /**
   * As {@link #clearGradient}, but the gradient's memory stays alive and unchanged until the result
   * has run. Only an adapter that offers {@link ModelOptimizer#shardGradients} needs it.
   */
  default Runnable takeGradient() {
    throw new UnsupportedOperationException(
        "Parameter '" + name() + "': its adapter cannot free a gradient during backward");
  }

  /**
   * Returns the state that the framework keeps itself, as {@link dev.descent.Parameter#withState}
   * takes it. Like the weight, it is followed when it moves.
   */
  default Map<String, Tensor> state() {
    return Map.of();
  }
}
