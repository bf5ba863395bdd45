package dev.descent;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.descent.contract.Fixtures;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A million steps are too many for the emulator, which is held to the CPU's bits instead. */
class LongAverageTest {
  @ParameterizedTest
  @ValueSource(doubles = {0.9999, 0.99999, 0.999999})
  void everyElementOfTheAverageArrives(double decay) {
    try (Device device = Device.cpu(1)) {
      Parameter parameter = Fixtures.parameter(device, "w", DType.F32, Fixtures.filled(16, 1));
      Optimizer optimizer =
          Fixtures.builderOf(Rule.sgd(1), parameter).averageWeights(decay).build();
      Fixtures.step(optimizer, parameter, Fixtures.filled(16, -0.005f));
      Fixtures.step(optimizer, parameter, new float[16]);
      for (int t = 2; t < 1_000_000; t++) {
        optimizer.step();
      }
      for (float average : Fixtures.state(optimizer, "w", "average")) {
        assertThat((average - 1) / 0.005).isCloseTo(1 - Math.pow(decay, 1e6), within(0.02));
      }
    }
  }
}
