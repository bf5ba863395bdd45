package dev.descent.internal.cpu;

import static dev.descent.internal.cpu.trace.MemoryKind.EVERYTHING;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import dev.descent.Muon;
import dev.descent.OutOfDeviceMemoryException;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.ScratchDemand;
import java.util.Collections;
import java.util.List;

/** Orthogonalizes Muon's matrices, one at a time, in buffers sized for the largest. */
final class NewtonSchulz {
  private final Bf16Product product;
  private final float[] gram;
  private final float[] polynomial;
  private float[] x;
  private float[] next;

  /** The greatest size, and the greatest short and long side, of some matrices. */
  record Extents(long elements, long shortSide, long longSide) {
    static Extents of(List<ScratchDemand> matrices) {
      long elements = 0;
      long shortSide = 0;
      long longSide = 0;
      for (ScratchDemand matrix : matrices.stream().filter(one -> one.size() > 0).toList()) {
        elements = Math.max(elements, matrix.size());
        shortSide = Math.max(shortSide, Collections.min(matrix.shape()));
        longSide = Math.max(longSide, Collections.max(matrix.shape()));
      }
      return new Extents(elements, shortSide, longSide);
    }

    long scratchBytes(int threads) {
      return 2 * Float.BYTES * (elements + shortSide * shortSide)
          + Bf16Product.scratchBytes(threads, (int) longSide);
    }
  }

  NewtonSchulz(Team team, Extents extents) {
    try {
      product = new Bf16Product(team, (int) extents.longSide());
      x = new float[(int) extents.elements()];
      next = new float[(int) extents.elements()];
      gram = new float[(int) (extents.shortSide() * extents.shortSide())];
      polynomial = new float[gram.length];
    } catch (OutOfMemoryError e) {
      throw new OutOfDeviceMemoryException(
          "Out of memory: Muon needs %,d bytes of Java heap; raise -Xmx"
              .formatted(extents.scratchBytes(team.threads())));
    }
  }

  /** Scales the row-major bf16 matrix at an address, and iterates on it in place. */
  void run(long address, int rows, int columns, float scale, Muon.NewtonSchulz settings) {
    // A tall matrix is transposed, so that the Gram matrix is the smaller one.
    int height = Math.min(rows, columns);
    int width = Math.max(rows, columns);
    int rowStride = rows > columns ? 1 : width;
    int columnStride = rows > columns ? width : 1;
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < columns; j++) {
        float value =
            Float.intBitsToFloat(
                EVERYTHING.get(JAVA_SHORT_UNALIGNED, address + 2L * (i * columns + j)) << 16);
        x[i * rowStride + j * columnStride] = Bf16Product.round(value * scale);
      }
    }
    for (int step = 0; step < settings.steps(); step++) {
      product.gram(x, height, width, 1, 0, gram);
      product.gram(gram, height, height, (float) settings.c(), (float) settings.b(), polynomial);
      product.apply(polynomial, x, height, width, (float) settings.a(), next);
      float[] old = x;
      x = next;
      next = old;
    }
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < columns; j++) {
        short value = Span.toBfloat16(x[i * rowStride + j * columnStride]);
        EVERYTHING.set(JAVA_SHORT_UNALIGNED, address + 2L * (i * columns + j), value);
      }
    }
  }
}
