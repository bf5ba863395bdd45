package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.rules.Formula;
import dev.descent.internal.rules.Rules;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.IntFunction;

/**
 * Swaps the averages into the weights, and keeps a copy of the weights, which {@link #close}
 * restores.
 */
final class AverageSwap implements AutoCloseable {
  private record SavedWeight(Tensor owner, Span weight, Span copy) {}

  private final Backend backend;
  private final Allocations memory;
  private final List<SavedWeight> saved = new ArrayList<>();

  /**
   * A parameter stays as it is if it has no average, or has never taken a step. A copy of more than
   * {@code deviceRoom} bytes is offloaded.
   *
   * @param rules gives each group's present rule
   */
  AverageSwap(
      BackendDevice device,
      List<Parameter> parameters,
      List<Slot> slots,
      long[] stepCounts,
      long deviceRoom,
      IntFunction<Rule> rules) {
    backend = device.backend();
    memory = new Allocations(device);
    long bytes =
        slots.stream()
            .filter(AverageSwap::hasAverage)
            .mapToLong(slot -> padded(slot.weight()))
            .sum();
    Span room = memory.allocate(DType.U8, bytes, bytes > deviceRoom).span();
    long used = 0;
    for (int i = 0; i < slots.size(); i++) {
      Slot slot = slots.get(i);
      Span weight = slot.weight();
      if (stepCounts[i] > 0 && hasAverage(slot)) {
        Span copy = new Span(room.slice(used, weight.memory().byteSize()).memory(), weight.type());
        saved.add(new SavedWeight(parameters.get(i).weight(), weight, copy));
        used += padded(weight);
        backend.copy(weight, copy, 0);
        showAverage(slot, rules.apply(slot.group()));
      }
    }
    backend.synchronize();
  }

  long bytes() {
    return memory.bytes();
  }

  /** Puts back each weight that the caller has not closed or freed. */
  @Override
  public void close() {
    try (memory) {
      backend.synchronize();
      for (SavedWeight one : saved) {
        if (DeviceTensor.of(one.owner()).hasMemory()) {
          backend.copy(one.copy(), one.weight(), 0);
        }
      }
      backend.synchronize();
    }
  }

  private static boolean hasAverage(Slot slot) {
    return slot.layout().averaged() || slot.layout().rule().keepsAverage();
  }

  private void showAverage(Slot slot, Rule rule) {
    Formula.Averaging own =
        slot.layout().averaged() ? null : (Formula.Averaging) Rules.formula(rule);
    Span state =
        Objects.requireNonNull(
            slot.buffers().get(own == null ? Layout.AVERAGE : own.averageState()));
    if (own != null && own.offsetFactor().isPresent()) {
      backend.addToMaster((float) own.offsetFactor().getAsDouble(), state, slot, 0);
    } else {
      backend.copy(state, slot.weight(), 0);
    }
  }

  private static long padded(Span weight) {
    return Math.ceilDiv(weight.memory().byteSize(), 16) * 16;
  }
}
