package dev.descent.internal.solve;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.OutOfDeviceMemoryException;
import dev.descent.internal.cpu.solve.CpuSpace;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.OptionalInt;
import org.junit.jupiter.api.Test;

/** How the history grows. */
class LbfgsTest {
  private int vectors;

  @Test
  void growsOnceAndToAtMost64Mebibytes() {
    Lbfgs<double[]> model = new Lbfgs<>(space(1 << 16, Integer.MAX_VALUE), OptionalInt.of(3));
    assertThat(model.lengthenHistory()).isTrue();
    assertThat(model.lengthenHistory()).isFalse();
    assertThat(vectors * (1L << 16) * Double.BYTES).isEqualTo(64 << 20);
  }

  @Test
  void keepsItsLengthWhereTheMemoryRunsOut() {
    Lbfgs<double[]> model = new Lbfgs<>(space(20, 11), OptionalInt.of(3));
    assertThat(model.lengthenHistory()).isFalse();
    assertThat(model.hasFullMemory()).isFalse();
    assertThat(model.lengthenHistory()).isFalse();
    assertThat(vectors).as("It does not try again").isEqualTo(12);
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
