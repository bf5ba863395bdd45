package dev.descent.internal.cpu;

import static dev.descent.internal.cpu.trace.MemoryKind.EVERYTHING;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import dev.descent.Muon;
import dev.descent.OutOfDeviceMemoryException;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import java.util.List;

/** Orthogonalizes Muon's matrices, one at a time, in buffers sized for the largest. */
final class NewtonSchulz {
  private final Bf16Product product;
  private final float[] gram;
  private final float[] polynomial;
  private float[] x;
  private float[] next;

  NewtonSchulz(Team team, List<Slot> matrices) {
    long elements = 0;
    long shortSide = 0;
    long longSide = 0;
    for (Slot matrix : matrices.stream().filter(slot -> slot.size() > 0).toList()) {
      elements = Math.max(elements, matrix.size());
      shortSide = Math.max(shortSide, Math.min(matrix.shape().get(0), matrix.shape().get(1)));
      longSide = Math.max(longSide, Math.max(matrix.shape().get(0), matrix.shape().get(1)));
    }
    try {
      product = new Bf16Product(team, (int) longSide);
      x = new float[(int) elements];
      next = new float[(int) elements];
      gram = new float[(int) (shortSide * shortSide)];
      polynomial = new float[gram.length];
    } catch (OutOfMemoryError e) {
      throw new OutOfDeviceMemoryException(
          "Out of memory: Muon needs %,d bytes of Java heap; raise -Xmx"
              .formatted(2 * Float.BYTES * (elements + shortSide * shortSide)));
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

  long scratchBytes() {
    return 2L * Float.BYTES * ((long) x.length + gram.length) + product.scratchBytes();
  }
}
