package dev.descent.internal.cpu.matrix;

import static dev.descent.contract.Fixtures.gaussian;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.contract.Fixtures;
import dev.descent.internal.cpu.threads.ThreadPool;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MatrixProductTest {
  private final Arena arena = Arena.ofShared();
  private final ThreadPool pool = new ThreadPool(3);

  @AfterEach
  void close() {
    pool.close();
    arena.close();
  }

  /** The sizes lie on both sides of a tile, a block, the depth and the packed columns. */
  @ParameterizedTest
  @CsvSource({"1, 1, 1", "4, 48, 384", "5, 49, 385", "49, 769, 60", "3, 3073, 5", "97, 47, 769"})
  void multipliesWithEitherFactorTransposed(int rows, int columns, int terms) {
    float[] a = gaussian(1, rows * terms);
    float[] b = gaussian(2, terms * columns);
    for (int form = 0; form < 4; form++) {
      boolean flipsLeft = form % 2 == 1;
      boolean flipsRight = form >= 2;
      MemorySegment result = arena.allocate(JAVA_FLOAT, (long) rows * columns + 1).fill((byte) -1);
      product(columns, terms)
          .left(upload(a), flipsLeft)
          .right(upload(b), flipsRight)
          .into(result.address(), rows, columns, terms);
      double[] expected = new double[rows * columns];
      for (int at = 0; at < expected.length; at++) {
        int i = at / columns;
        int j = at % columns;
        for (int k = 0; k < terms; k++) {
          expected[at] +=
              (double) a[flipsLeft ? k * rows + i : i * terms + k]
                  * b[flipsRight ? j * terms + k : k * columns + j];
        }
      }
      float[] actual = result.toArray(JAVA_FLOAT);
      Fixtures.assertClose(Arrays.copyOf(actual, expected.length), expected, 1e-4);
      assertThat(actual[expected.length]).isNaN();
    }
  }

  @ParameterizedTest
  @CsvSource({"1, 3", "47, 300", "49, 9", "97, 385", "773, 4"})
  void aSymmetricProductHasTheBitsOfAWholeOne(int side, int terms) {
    long x = upload(gaussian(1, side * terms));
    MemorySegment half = arena.allocate(JAVA_FLOAT, (long) side * side).fill((byte) -1);
    MemorySegment whole = arena.allocate(JAVA_FLOAT, (long) side * side);
    MatrixProduct product = product(side, terms).left(x, false).right(x, true);
    product.intoSymmetric(half.address(), side, terms);
    product.into(whole.address(), side, side, terms);
    assertThat(half.mismatch(whole)).isEqualTo(-1);
  }

  private MatrixProduct product(int columns, int terms) {
    long bytes = MatrixProduct.scratchBytes(pool.threads(), columns, terms);
    return new MatrixProduct(pool).workIn(arena.allocate(bytes).fill((byte) -1).address());
  }

  private long upload(float[] values) {
    return arena.allocateFrom(JAVA_FLOAT, values).address();
  }
}
