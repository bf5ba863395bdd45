package dev.descent.benchmarks.step;

import static org.assertj.core.api.Assertions.assertThatCode;

import dev.descent.Device;
import dev.descent.Rule;
import java.util.List;
import org.junit.jupiter.api.Test;

class FullWarmUpTest {
  /** 100 steps of 1,000 exceed fp16's range, as 1,400 of Rprop's default limit do. */
  @Test
  void aLongWarmUpOverflowsNoWeight() {
    try (Device device = Device.cpu(1)) {
      Method rprop = new Method(Rule.rprop(1_000).withStepLimits(1, 1_000));
      FullWarmUp warmUp = new FullWarmUp(device, List.of(rprop));
      for (int step = 0; step < 100; step++) {
        assertThatCode(warmUp::stepAll).doesNotThrowAnyException();
      }
    }
  }
}
