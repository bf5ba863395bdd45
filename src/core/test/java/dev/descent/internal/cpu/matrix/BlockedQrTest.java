package dev.descent.internal.cpu.matrix;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.SplittableRandom;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BlockedQrTest {
  /**
   * The shapes lie on both sides of a panel of 4 columns, a block of 400 rows, and the 64 columns
   * from which it uses the Vector API.
   */
  @ParameterizedTest
  @CsvSource({
    "1, 1", "2, 7", "399, 3", "400, 4", "401, 5", "1203, 8", "90, 9", "50, 10", "70, 63", "70, 64",
    "3, 403"
  })
  void theFactorHasTheDotProductsOfAllTheRows(int rows, int size) {
    SplittableRandom random = new SplittableRandom(1);
    double[] a = random.doubles(2L * rows * size, -1, 1).toArray();
    double[] b = random.doubles(2L * rows, -1, 1).toArray();
    BlockedQr qr = new BlockedQr(rows, size);
    BlockedQr other = new BlockedQr(rows, size);
    qr.addRows(a, b, 0, rows);
    other.addRows(a, b, rows, 2 * rows);
    qr.add(other);
    qr.addIdentity(0.5);

    double worst = 0;
    for (int j = 0; j < size; j++) {
      for (int k = j; k <= size; k++) {
        double expected = j == k ? 0.25 : 0;
        for (int i = 0; i < 2 * rows; i++) {
          expected += a[i * size + j] * (k < size ? a[i * size + k] : b[i]);
        }
        double actual = RowUpdates.dot(qr.column(j), qr.column(k), 0, j + 1);
        worst = Math.max(worst, Math.abs(actual - expected));
      }
    }
    assertThat(worst).isLessThan(1e-13 * rows);
  }
}
