package dev.descent.benchmarks.step;

import dev.descent.benchmarks.harness.Workload;
import java.util.Optional;

/** One line of the table. */
record Case(Workload workload, Method method, Variant variant) {
  String name() {
    String prefix = variant == Variant.PLAIN ? "" : variant.label() + "-";
    return workload.name() + "/" + prefix + method.label();
  }

  /** Returns the fewest bytes that a step can move. */
  long floorBytes() {
    long elements = workload.elements();
    return switch (variant) {
      case PLAIN, ARRAY, SET_RULE, CAUTIOUS, CUSTOM, MEASURE -> elements * method.floorBytes();
      case CLIP, CLIP_MEASURE -> elements * (method.floorBytes() + 4);
      case AVERAGE -> elements * (method.floorBytes() + 8);
      case BF16 -> elements * (method.floorBytes() + 2);
      case BF16_STATE -> elements * 14;
      case COMPACT -> elements * 12;
      case OFFLOAD -> elements * (method.floorBytes() - 12); // Only the state crosses the link.
      case ROW_WISE -> Variant.ROWS * (workload.shapes().getFirst().getLast() * 12 + 8);
      case SPARSE -> Variant.ROWS * workload.shapes().getFirst().getLast() * method.floorBytes();
    };
  }

  /** Returns the same step without the option whose cost this case shows. */
  Optional<Case> baseline() {
    return switch (variant) {
      case SET_RULE, CAUTIOUS, CUSTOM, MEASURE, AVERAGE ->
          Optional.of(new Case(workload, method, Variant.PLAIN));
      case ROW_WISE -> Optional.of(new Case(workload, method, Variant.SPARSE));
      case CLIP_MEASURE -> Optional.of(new Case(workload, method, Variant.CLIP));
      default -> Optional.empty();
    };
  }

  /**
   * Returns how many steps a GPU gets between two waits: enough to hide the wait, and too few to
   * fill the driver's queue, which would count as host time.
   */
  int burst() {
    boolean slow =
        method.equals(Method.MUON)
            || variant == Variant.OFFLOAD
            || workload.equals(Workload.REHEARSAL);
    return slow ? 2 : Math.clamp(10_000_000_000L / floorBytes(), 1, 32);
  }
}
