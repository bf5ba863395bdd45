package dev.descent.internal.optimizer;

import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.device.Allocations;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Tells quickly that a new parameter conflicts with no other. {@link Bindings} has the exact check.
 */
public final class UsedNamesAndMemory {
  private final Set<String> names = new HashSet<>();
  private final AddressSet memory = new AddressSet();

  /** Adds a parameter, and returns whether its name and all its memory were unused. */
  public boolean add(Parameter parameter) {
    boolean unused = names.add(parameter.name());
    List<@Nullable Tensor> tensors = new ArrayList<>(parameter.state().values());
    Collections.addAll(tensors, parameter.weight(), parameter.gradient(), parameter.rows());
    for (Tensor tensor : tensors) {
      unused &= !memory.overlaps(tensor);
      memory.add(tensor);
    }
    return unused;
  }

  void add(Allocations state) {
    state.tensors().forEach(memory::add);
  }
}
