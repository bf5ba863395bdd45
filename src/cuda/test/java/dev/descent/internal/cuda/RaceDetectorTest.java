package dev.descent.internal.cuda;

import static dev.descent.internal.cuda.Emulator.Value.ORDER_SEED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Tensor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The detector reports each kind of race in every order of threads, and nothing else. */
@NeedsCuda(emulator = true)
class RaceDetectorTest extends OnCuda {
  @ParameterizedTest
  @CsvSource({
    "swap_lanes, 0, 1, 64, a race in global memory",
    "swap_lanes, 1, 1, 64, a race in global memory",
    "swap_lanes, 2, 1, 64,",
    "swap_lanes, 3, 1, 64,",
    "swap_lanes, 3, 2, 64, a race in global memory",
    "swap_warps, 0, 1, 64, a race in shared memory",
    "swap_warps, 2, 1, 64, a race in shared memory",
    "swap_warps, 3, 1, 64,",
    "overwrite, 0, 1, 32, a race in global memory",
    "overwrite, 2, 1, 32,",
    "overwrite, 2, 1, 64, a race in global memory",
    "overwrite, 3, 1, 64,",
    "read_unwritten, 0, 1, 64,",
    "read_unwritten, 0, 2, 64, shared memory that the block has not written",
    "read_unwritten, 1, 2, 64, shared memory that the block has not written",
    "last_block_sums, 0, 5, 1, a race in global memory",
    "last_block_sums, 1, 5, 1, a race in global memory",
    "last_block_sums, 2, 5, 1, a race in global memory",
    "last_block_sums, 3, 5, 1,",
    "store, 0, 2, 1, writes what thread 0 of block"
  })
  void findsExactlyTheRaces(String kernel, long choice, int blocks, int threads, String fault) {
    for (int seed = 0; seed < 20; seed++) {
      try (var _ = Emulator.set(ORDER_SEED, seed)) {
        probe(kernel, floats(new float[128]).address(), choice, seed).run(blocks, threads, 0);
        if (fault == null) {
          device.synchronize();
        } else {
          assertThatThrownBy(device::synchronize).hasMessageContainingAll(kernel, fault);
        }
      }
    }
  }

  @Test
  void theSeedAloneDecidesTheOrder() {
    assertThat(order(1))
        .isEqualTo(order(1))
        .isNotEqualTo(order(2))
        .containsExactlyInAnyOrder(counting(6 * 64));
  }

  private float[] order(long seed) {
    try (var _ = Emulator.set(ORDER_SEED, seed)) {
      Tensor record = floats(new float[1 + 6 * 64]);
      probe("record_order", record.address(), 0, 0).run(6, 64, 0);
      return record.slice(1, 6 * 64).toFloatArray();
    }
  }
}
