package dev.descent.internal.solve;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.OutOfDeviceMemoryException;
import dev.descent.internal.cpu.solve.CpuSpace;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.OptionalInt;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The length of the history. */
class LbfgsTest {
  private int vectors;

  @ParameterizedTest
  @CsvSource({"2, 10", "6, 12", "45, 90", "100, 40", "372, 11", "373, 10", "5000, 10"})
  void theDefaultIsLongerOnlyWhereThatIsCheap(int n, int pairs) {
    Lbfgs<double[]> model = new Lbfgs<>(space(n, Integer.MAX_VALUE), OptionalInt.empty());
    assertThat(vectors).isEqualTo(2 * pairs);
    assertThat(model.needsUnits()).isEqualTo(n > 409);
  }

  @Test
  void theVerifiersHistoryGrowsToAtMost64Mebibytes() {
    int n = 1 << 20;
    assertThat(learn(space(n, Integer.MAX_VALUE), 6)).isFalse();
    assertThat((long) vectors * n * Double.BYTES).isEqualTo(64 << 20);
  }

  @Test
  void itKeepsItsLengthWhereTheMemoryRunsOut() {
    assertThat(learn(space(8, 6), 8)).isFalse();
    assertThat(vectors).as("It does not try again").isEqualTo(7);
    vectors = 0;
    assertThat(learn(space(8, 99), 8)).isTrue();
  }

  /** Teaches a growing model one pair along each axis, and returns whether n pairs would fit. */
  private static boolean learn(Space<double[]> space, int pairs) {
    Lbfgs<double[]> model = new Lbfgs<>(space, OptionalInt.of(1));
    try (Space<double[]> uncounted = CpuSpace.ofArrays((int) space.size());
        space) {
      Point<double[]> pair = new Point<>(uncounted);
      double[] out = uncounted.allocate();
      boolean full = false;
      for (int i = 0; i < pairs; i++) {
        full = model.grow();
        pair.x[i] = 1;
        pair.gradient[i] = 1;
        assertThat(model.propose(pair, out.clone(), new HessianModel.Step<>(pair, 1, -1), out))
            .isTrue();
      }
      return full;
    }
  }

  /** Returns a space that counts its vectors, and has room for only so many. */
  @SuppressWarnings("unchecked")
  private Space<double[]> space(int size, int room) {
    Space<double[]> real = CpuSpace.ofArrays(size);
    InvocationHandler limited =
        (_, method, arguments) -> {
          if (method.getName().equals("allocate") && ++vectors > room) {
            throw new OutOfDeviceMemoryException("The device is full");
          }
          return method.invoke(real, arguments);
        };
    return (Space<double[]>)
        Proxy.newProxyInstance(getClass().getClassLoader(), new Class<?>[] {Space.class}, limited);
  }
}
