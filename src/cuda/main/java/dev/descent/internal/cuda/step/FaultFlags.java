package dev.descent.internal.cuda.step;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import dev.descent.internal.cuda.PinnedBuffer;
import dev.descent.internal.plan.Faults;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The flags by which kernels report faults, in host memory. Mirrors {@code FaultFlags} in plan.cuh.
 */
final class FaultFlags {
  private static final VarHandle FLAG = JAVA_INT.varHandle();
  private static final int ANY = 0;
  private static final int SKIP_STREAK = 1;
  private static final int UNEXPLAINED_SKIP = 2;

  /** The first slot's flags, which the other slots' follow. */
  private static final int NON_FINITE = 3;

  private static final int BAD_ROWS = 4;
  private static final int SKIP_CAUSE = 5;
  private static final long FLAGS_OF_A_SLOT = 3;

  private final PinnedBuffer pinned;
  private final int slots;

  FaultFlags(PinnedBuffer pinned, int slots) {
    this.pinned = pinned;
    this.slots = slots;
  }

  static long bytes(int slots) {
    return Integer.BYTES * (NON_FINITE + FLAGS_OF_A_SLOT * slots);
  }

  long deviceAddress() {
    return pinned.deviceAddress();
  }

  /** A kernel sets its flag before {@code ANY}, so one that is missed now is seen next time. */
  @Nullable Faults take() {
    if (!take(ANY)) {
      return null;
    }
    return new Faults(
        takeAll(NON_FINITE),
        takeAll(BAD_ROWS),
        take(SKIP_STREAK),
        take(UNEXPLAINED_SKIP) ? takeAll(SKIP_CAUSE) : null);
  }

  private List<Integer> takeAll(int first) {
    return IntStream.range(0, slots)
        .filter(slot -> take(first + FLAGS_OF_A_SLOT * slot))
        .boxed()
        .toList();
  }

  private boolean take(long flag) {
    MemorySegment memory = pinned.host();
    if ((int) FLAG.getVolatile(memory, flag * Integer.BYTES) == 0) {
      return false;
    }
    FLAG.setVolatile(memory, flag * Integer.BYTES, 0);
    return true;
  }
}
