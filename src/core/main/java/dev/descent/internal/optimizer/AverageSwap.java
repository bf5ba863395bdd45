package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.Slot;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** The averages standing in for the weights, which wait in a copy until this is closed. */
final class AverageSwap implements AutoCloseable {
  private record Saved(Tensor owner, Span weight, Span copy, Span average) {}

  private final Backend backend;
  private final Allocations memory;
  private final List<Saved> saved = new ArrayList<>();

  /**
   * A parameter that has never taken a step has no average yet, and stays as it is. A copy of more
   * than {@code deviceRoom} bytes is offloaded.
   */
  AverageSwap(
      BackendDevice device,
      List<Parameter> parameters,
      List<Slot> slots,
      long[] stepCounts,
      long deviceRoom) {
    backend = device.backend();
    memory = new Allocations(device);
    long bytes = slots.stream().mapToLong(slot -> padded(slot.weight())).sum();
    Span room = memory.allocate(DType.U8, bytes, bytes > deviceRoom).span();
    long used = 0;
    for (int i = 0; i < slots.size(); i++) {
      Span weight = slots.get(i).weight();
      if (stepCounts[i] > 0) {
        Span copy = new Span(room.slice(used, weight.memory().byteSize()).memory(), weight.type());
        Span average = Objects.requireNonNull(slots.get(i).buffers().get(Layout.AVERAGE));
        saved.add(new Saved(parameters.get(i).weight(), weight, copy, average));
        used += padded(weight);
      }
    }
    for (Saved one : saved) {
      backend.copy(one.weight(), one.copy(), 0);
      backend.copy(one.average(), one.weight(), 0);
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
      for (Saved one : saved) {
        if (DeviceTensor.of(one.owner()).hasMemory()) {
          backend.copy(one.copy(), one.weight(), 0);
        }
      }
      backend.synchronize();
    }
  }

  private static long padded(Span weight) {
    return Math.ceilDiv(weight.memory().byteSize(), 16) * 16;
  }
}
