package dev.descent.internal.solve;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.internal.cpu.solve.CpuSpace;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The loops on arrays have their own forms of some operations, without branches. */
class ArrayOperationsTest {
  private static final double[] VALUES = {
    Double.NEGATIVE_INFINITY, -2, -0.3, 0, 1e-300, 0.3, 2, Double.POSITIVE_INFINITY
  };

  @ParameterizedTest
  @EnumSource
  void eachMatchesItsDefinitionOnEveryInputThatASolverGivesIt(Operation operation) {
    List<double[]> inputs = new ArrayList<>();
    for (int k = 0; k < 8 * 8 * 8 * 8; k++) {
      double[] in = {VALUES[k % 8], VALUES[k / 8 % 8], VALUES[k / 64 % 8], VALUES[k / 512]};
      if (occurs(operation, in[1], in[2], in[3])) {
        inputs.add(in);
      }
    }
    double[][] columns =
        IntStream.range(0, 4)
            .mapToObj(j -> inputs.stream().mapToDouble(in -> in[j]).toArray())
            .toArray(double[][]::new);
    try (Space<double[]> space = CpuSpace.ofArrays(inputs.size())) {
      double[] out = space.allocate();
      space.map(operation, out, -1, columns[0], columns[1], columns[2], columns[3]);
      for (int i = 0; i < out.length; i++) {
        double[] in = inputs.get(i);
        Double expected = operation.apply(-1, in[0], in[1], in[2], in[3], i) + 0.0;
        assertThat(Double.valueOf(out[i] + 0.0).equals(expected))
            .as("%s %s %s %s", in[0], in[1], in[2], in[3])
            .isTrue();
      }
    }
  }

  private static boolean occurs(Operation operation, double v, double w, double z) {
    return switch (operation) {
      case DIVIDE -> v >= 0;
      case CLAMP -> v <= w;
      case CAN_DESCEND -> Double.isFinite(v) && w <= v && v <= z;
      case L1_SLOPE -> w >= 0 && Double.isFinite(w);
      case ORTHANT_LOWER, ORTHANT_UPPER -> Math.abs(v) <= w && Double.isFinite(w);
      default -> true;
    };
  }
}
