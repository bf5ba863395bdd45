package dev.descent.distributed.internal.collectives;

import dev.descent.internal.memory.Span;
import org.jspecify.annotations.Nullable;

/** How a collective reaches this worker's tensors. */
@FunctionalInterface
public interface TensorAccess {
  /** Returns a whole tensor, or null for a gradient that this worker lacks. */
  @Nullable Span get(int tensor);

  /**
   * Returns whether the tensors stay alive and unchanged until the collective returns, so that the
   * network may use their memory in place. Otherwise they may be used only inside {@link #use}.
   */
  default boolean isHeld() {
    return true;
  }

  /** Runs short work on the tensors, or skips it if the collective's result is not wanted. */
  default void use(Runnable work) {
    work.run();
  }
}
