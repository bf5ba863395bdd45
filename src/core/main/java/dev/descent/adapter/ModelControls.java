package dev.descent.adapter;

import dev.descent.OptimizerControls;

/**
 * The methods that every framework's adapter has.
 *
 * <p>An adapter gives a parameter its state when that first trains, or at {@code setStepCount}.
 * Until then its {@code state} is empty and its step count is 0.
 *
 * <p>A checkpoint has each parameter that is trainable or has trained, so saving first calls {@link
 * #allocateState}. A file given to {@code load} must have all of those, and may have frozen ones.
 */
public interface ModelControls extends OptimizerControls {
  /** Discards all gradients, as {@code zero_grad()} does in PyTorch. */
  void zeroGrad();

  /** Returns the factor to multiply the next loss by. Waits for the device. */
  float lossScale();

  /** Gives every trainable parameter its state now, instead of at its first step. */
  void allocateState();

  /**
   * Returns the bytes needed once every trainable parameter has its state, and allocates nothing.
   */
  long plannedStateBytes();
}
