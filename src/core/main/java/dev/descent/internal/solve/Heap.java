package dev.descent.internal.solve;

import dev.descent.OutOfDeviceMemoryException;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** Puts matrices of doubles on the Java heap, or refuses at once. */
public final class Heap {
  /** The largest n for which one array can hold n² elements. */
  private static final int LARGEST_SQUARE = 46_340;

  private Heap() {}

  public static double[] square(long size) {
    if (size > LARGEST_SQUARE) {
      throw new OutOfDeviceMemoryException("A Java array holds at most 46,340 x 46,340 elements");
    }
    return allocate(size, () -> new double[(int) (size * size)]);
  }

  /** Returns the rows of a lower triangle. */
  public static double[][] triangle(long size) {
    return allocate(
        size,
        () ->
            IntStream.range(0, (int) size)
                .mapToObj(i -> new double[i + 1])
                .toArray(double[][]::new));
  }

  /** Refuses work that would need more doubles than the heap can hold. */
  public static void requireRoom(String work, double elements) {
    double bytes = elements * Double.BYTES;
    if (exceedsHeap(bytes)) {
      throw new IllegalArgumentException(work + " does not fit. " + refusal(bytes).getMessage());
    }
  }

  public static <T> T allocate(long size, Supplier<T> matrix) {
    double bytes = (double) size * (double) size * Double.BYTES;
    if (exceedsHeap(bytes)) {
      throw refusal(bytes);
    }
    try {
      return matrix.get();
    } catch (OutOfMemoryError e) {
      throw refusal(bytes);
    }
  }

  private static boolean exceedsHeap(double bytes) {
    return bytes > (double) Runtime.getRuntime().maxMemory();
  }

  private static OutOfDeviceMemoryException refusal(double bytes) {
    return new OutOfDeviceMemoryException(
        "The Java heap of %,d bytes (-Xmx) has no room for %,.0f more"
            .formatted(Runtime.getRuntime().maxMemory(), bytes));
  }
}
