package dev.descent.internal.checkpoint;

import dev.descent.ModelTensor.Role;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The memory of one parameter or buffer of the model.
 *
 * @param shape of the whole tensor
 * @param slot null unless it has state. A worker's slot may hold only a piece of the whole
 */
record ModelWeight(String name, Role role, List<Long> shape, Span whole, @Nullable Slot slot) {
  /** Returns the elements that this worker loads, and keeps the master and the average of. */
  Span own() {
    return slot == null ? whole : slot.weight();
  }

  /** Returns the index in the whole tensor of the first of {@link #own}. */
  long first() {
    return slot == null ? 0 : slot.firstElement();
  }

  @Nullable Span master() {
    return slot == null ? null : slot.extra();
  }

  /** Returns how messages refer to it. */
  String describe() {
    return (role == Role.BUFFER ? "buffer " : "parameter ") + BadCheckpointException.quote(name);
  }
}
