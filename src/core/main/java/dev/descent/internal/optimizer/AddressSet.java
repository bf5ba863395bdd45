package dev.descent.internal.optimizer;

import dev.descent.Tensor;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** The union of some tensors' memory, with insertion and look-up in logarithmic time. */
final class AddressSet {
  private static final Object NATIVE = new Object();

  /** For native memory and for each Java array, the end of each disjoint range by its start. */
  private final IdentityHashMap<Object, NavigableMap<Long, Long>> ranges = new IdentityHashMap<>();

  /** Returns what tells one Java array from another and from native memory. */
  static Object spaceOf(MemorySegment memory) {
    // A read-only heap segment hides its array, so it cannot be compared with others.
    return memory.isNative() ? NATIVE : memory.heapBase().orElse(memory);
  }

  /** Returns no memory for a tensor that is null or closed. */
  static MemorySegment memoryOf(@Nullable Tensor tensor) {
    Span span = tensor == null ? null : DeviceTensor.of(tensor).spanIfOpen();
    return span == null ? MemorySegment.NULL : span.memory();
  }

  boolean overlaps(@Nullable Tensor tensor) {
    MemorySegment memory = memoryOf(tensor);
    Map.Entry<Long, Long> last = rangesOf(memory).lowerEntry(memory.address() + memory.byteSize());
    return memory.byteSize() > 0 && last != null && last.getValue() > memory.address();
  }

  void add(@Nullable Tensor tensor) {
    MemorySegment memory = memoryOf(tensor);
    if (memory.byteSize() == 0) {
      return;
    }
    NavigableMap<Long, Long> own = rangesOf(memory);
    long start = memory.address();
    long end = start + memory.byteSize();
    for (Map.Entry<Long, Long> last = own.lowerEntry(end);
        last != null && last.getValue() > start;
        last = own.lowerEntry(end)) {
      start = Math.min(start, last.getKey());
      end = Math.max(end, last.getValue());
      own.remove(last.getKey());
    }
    own.put(start, end);
  }

  private NavigableMap<Long, Long> rangesOf(MemorySegment memory) {
    return ranges.computeIfAbsent(spaceOf(memory), _ -> new TreeMap<>());
  }
}
