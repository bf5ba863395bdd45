package dev.descent.examples.djl;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class TrainSpiralsTest {
  @Test
  void tellsTheArmsApart() throws Exception {
    assertThat(TrainSpirals.train()).isGreaterThan(0.98f); // A guess gives 0.33.
  }
}
