package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.weights;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Muon;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.contract.Fixtures;
import dev.descent.contract.RuleTable;
import dev.descent.contract.RuleTable.Row;
import dev.descent.internal.cuda.Emulator;
import dev.descent.internal.cuda.NeedsCuda;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Where Muon's tolerance between the back ends comes from.
 *
 * <p>A tensor core truncates as it adds, and so loses up to 2⁻²³ of the running sum with each term.
 * Over a few hundred terms that is still far less than the rounding of the result to 16 bits. But
 * it changes which way some of those roundings go, and Newton-Schulz magnifies each of them. So a
 * GPU's distance from the CPU is another draw from the same spread as the emulator's. This test
 * samples that spread, under each way of summing, and holds it to half of the tolerance.
 */
@NeedsCuda(emulator = true)
class MuonToleranceTest {
  /** For two steps at the rate of {@link RuleTable}, on the shape of {@link AgreementTest}. */
  static final double TOLERANCE = 5e-4;

  static Stream<Row> muon() {
    return RuleTable.rows().stream().filter(row -> row.rule() instanceof Muon);
  }

  @ParameterizedTest
  @MethodSource("muon")
  void tensorCoresUseAtMostHalfOfIt(Row row) {
    try (Device cpu = Device.cpu(1);
        Device cuda = Device.cuda(0)) {
      for (int seed = 0; seed < Integer.getInteger("seeds", 1); seed++) {
        double[] expected = Fixtures.widen(train(cpu, row.rule(), seed));
        for (int terms : new int[] {4, 8, 16}) {
          try (var _ = Emulator.set(Emulator.Value.TENSOR_CORE_TERMS, terms)) {
            Fixtures.assertClose(train(cuda, row.rule(), seed), expected, TOLERANCE / 2);
          }
        }
      }
    }
  }

  private static float[] train(Device device, Rule rule, int seed) {
    int size = AgreementTest.ROWS * AgreementTest.COLUMNS;
    Parameter matrix =
        parameter(
            device, "w", DType.F32, gaussian(0, size), AgreementTest.ROWS, AgreementTest.COLUMNS);
    try (Optimizer optimizer = builderOf(rule, matrix).build()) {
      for (int t = 1; t <= 2; t++) {
        step(optimizer, matrix, gaussian(2L * seed + t, size));
      }
      return weights(matrix);
    }
  }
}
