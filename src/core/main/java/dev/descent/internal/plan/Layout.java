package dev.descent.internal.plan;

import dev.descent.DType;
import dev.descent.Storage;
import java.util.ArrayList;
import java.util.List;

/** Which buffers one parameter needs, given its rule, its weight's type and its storage. */
public record Layout(RuleSpec rule, DType weightType, Storage storage, boolean averaged) {
  /** Elements that share a scale in compact storage. */
  public static final int BLOCK = 32;

  public static final String AVERAGE = "average";

  /** The names of buffers that have a meaning of their own, here or to a checkpoint's readers. */
  public static final List<String> RESERVED_NAMES =
      List.of(
          "weight",
          "residual",
          "correction",
          "master",
          AVERAGE,
          "iterateAverage",
          "iterateOffset",
          RateHistory.BUFFER.name(),
          "model-buffer");

  /** Returns whether a state of this name could be mistaken for another buffer. */
  public static boolean isReserved(String name) {
    return RESERVED_NAMES.contains(name) || name.endsWith("Scale");
  }

  /** Returns this layout for other settings of a rule with the same states. */
  public Layout withRule(RuleSpec rule) {
    return new Layout(rule, weightType, storage, averaged);
  }

  public WeightFormat weightFormat() {
    return WeightFormat.of(weightType, storage);
  }

  /** Returns this layout's storage, or a wider one if the state is not safe in that. */
  public Storage storageOf(StateSpec state) {
    return storage.compareTo(state.narrowest()) < 0 ? storage : state.narrowest();
  }

  public boolean hasCompactState() {
    return rule.states().stream().anyMatch(s -> s.used() && storageOf(s) == Storage.COMPACT);
  }

  public boolean hasOnlyCompactState() {
    return hasCompactState()
        && rule.elementStates().stream()
            .allMatch(s -> !s.used() || storageOf(s) == Storage.COMPACT);
  }

  public DType typeOf(StateSpec state) {
    return switch (storageOf(state)) {
      case FULL -> DType.F32;
      case BF16 -> DType.BF16;
      case COMPACT -> state.isSigned() ? DType.I8 : DType.U8;
    };
  }

  /** Returns the buffers of a vector. */
  public List<BufferSpec> buffers(long size) {
    return buffers(List.of(size));
  }

  public List<BufferSpec> buffers(List<Long> shape) {
    long size = Extent.ELEMENTS.size(shape);
    List<BufferSpec> buffers = new ArrayList<>();
    for (StateSpec state : rule.states()) {
      if (state.isKeptFor(shape)) {
        buffers.add(new BufferSpec(state.name(), typeOf(state), state.extent().size(shape)));
        if (storageOf(state) == Storage.COMPACT) {
          buffers.add(new BufferSpec(state.scaleName(), DType.I32, Math.ceilDiv(size, BLOCK)));
        }
      }
    }
    BufferSpec extra = weightFormat().extra(size);
    if (extra != null) {
      buffers.add(extra);
    }
    if (rule.keepsAverage()) {
      buffers.add(RateHistory.BUFFER);
    }
    if (averaged) {
      buffers.add(new BufferSpec(AVERAGE, DType.F32, size));
    }
    return buffers;
  }
}
