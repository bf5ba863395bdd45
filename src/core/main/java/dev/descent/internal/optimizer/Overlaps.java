package dev.descent.internal.optimizer;

import dev.descent.Parameter;
import dev.descent.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Detects tensors that share memory, where a step writes at least one of them. It keeps the address
 * ranges sorted, so rebinding a few gradients costs one pass and allocates nothing.
 */
public final class Overlaps {
  private static final Comparator<AddressRange> ORDER =
      Comparator.<AddressRange>comparingInt(range -> range.spaceHash)
          .thenComparingLong(range -> range.start);

  private static final class AddressRange {
    final String role;
    final String owner;
    final boolean written;

    /** Native memory, or a Java array. */
    Object space = AddressSet.spaceOf(MemorySegment.NULL);

    int spaceHash;
    long start;
    long end;

    AddressRange(String role, String owner, boolean written) {
      this.role = role;
      this.owner = owner;
      this.written = written;
    }

    void cover(@Nullable Tensor tensor) {
      MemorySegment memory = AddressSet.memoryOf(tensor);
      space = AddressSet.spaceOf(memory);
      spaceHash = System.identityHashCode(space);
      start = memory.address();
      end = start + memory.byteSize();
    }

    @SuppressWarnings("ReferenceEquality") // Only the very same array is the same memory.
    boolean reaches(AddressRange later) {
      return space == later.space && end > later.start;
    }

    @Override
    public String toString() {
      return role + " of '" + owner + "'";
    }
  }

  /** Each parameter's weight, gradient and row indices. */
  private final AddressRange[] ranges;

  private final AddressRange[] ordered;

  public Overlaps(List<Parameter> parameters, boolean writesGradients) {
    ranges = new AddressRange[3 * parameters.size()];
    List<AddressRange> all = new ArrayList<>();
    for (int i = 0; i < parameters.size(); i++) {
      Parameter parameter = parameters.get(i);
      String name = parameter.name();
      ranges[3 * i] = new AddressRange("weight", name, true);
      ranges[3 * i + 1] = new AddressRange("gradient", name, writesGradients);
      ranges[3 * i + 2] = new AddressRange("row indices", name, false);
      ranges[3 * i].cover(parameter.weight());
      rebind(i, parameter);
      parameter
          .state()
          .forEach(
              (role, state) -> {
                all.add(new AddressRange(role, name, true));
                all.getLast().cover(state);
              });
    }
    all.addAll(List.of(ranges));
    ordered = all.toArray(AddressRange[]::new);
  }

  void rebind(int index, Parameter parameter) {
    ranges[3 * index + 1].cover(parameter.gradient());
    ranges[3 * index + 2].cover(parameter.rows());
  }

  /** Throws if two ranges overlap and one of them is written. */
  public void requireNone() {
    if (!isInOrder()) {
      Arrays.sort(ordered, ORDER);
    }
    AddressRange furthest = null;
    AddressRange lastWritten = null;
    for (AddressRange range : ordered) {
      if (range.start == range.end) {
        continue;
      }
      AddressRange earlier = range.written ? furthest : lastWritten;
      if (earlier != null && earlier.reaches(range)) {
        throw new IllegalArgumentException(
            "The %s overlaps the %s. Each must have its own memory; list a tied weight once"
                .formatted(earlier, range));
      }
      if (furthest == null || !furthest.reaches(range) || range.end > furthest.end) {
        furthest = range;
      }
      if (range.written) {
        lastWritten = range;
      }
    }
  }

  private boolean isInOrder() {
    for (int i = 1; i < ordered.length; i++) {
      if (ORDER.compare(ordered[i - 1], ordered[i]) > 0) {
        return false;
      }
    }
    return true;
  }
}
