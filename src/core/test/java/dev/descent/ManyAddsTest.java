package dev.descent;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * The work of adding parameters one at a time, counted in bytes of heap so that it is not timed.
 */
class ManyAddsTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  static Stream<Rule> rulesWithoutWorkingMemory() {
    return Stream.of(Rule.adam(1), Rule.lamb(1));
  }

  @ParameterizedTest
  @MethodSource("rulesWithoutWorkingMemory")
  void fourTimesTheParametersTakeAboutFourTimesTheWork(Rule rule) {
    var _ = bytesToAdd(rule, 2); // Loads the classes.
    long few = bytesToAdd(rule, 100);
    assertThat(bytesToAdd(rule, 400)).isLessThan(6 * few);
  }

  private static long bytesToAdd(Rule rule, int count) {
    try (Device device = Device.cpu(1);
        Optimizer optimizer = Optimizer.builder(device).add(rule, matrix(device, 0)).build()) {
      long before = THREADS.getCurrentThreadAllocatedBytes();
      for (int i = 1; i <= count; i++) {
        optimizer.add(0, matrix(device, i));
      }
      assertThat(optimizer.parameters()).hasSize(count + 1);
      return THREADS.getCurrentThreadAllocatedBytes() - before;
    }
  }

  private static List<Parameter> matrix(Device device, int number) {
    return List.of(new Parameter("w" + number, device.allocate(DType.F32, 4, 4), null));
  }
}
