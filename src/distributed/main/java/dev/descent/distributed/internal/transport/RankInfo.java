package dev.descent.distributed.internal.transport;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.stream.IntStream;

/** One worker's place among the others, and how long it waits for them. */
public record RankInfo(int rank, int worldSize, Duration timeout) {
  /** Returns the time-out as a message gives it. */
  public String timeoutText() {
    return BigDecimal.valueOf(timeout.toMillis(), 3).stripTrailingZeros().toPlainString() + " s";
  }

  /** Returns the other ranks, from the next one on, so that all do not turn to one worker first. */
  public int[] peers() {
    return IntStream.range(1, worldSize).map(i -> (rank + i) % worldSize).toArray();
  }
}
