package dev.descent.benchmarks;

import java.util.Optional;

/** One line of the table. */
record Case(Workload workload, Method method, Variant variant) {
  /** Another of our cases, and how many times its time and its state this one may take. */
  record Baseline(String label, Case other, double allowance) {}

  String name() {
    String prefix = variant == Variant.PLAIN ? "" : variant.label() + "-";
    return workload.name() + "/" + prefix + method.label();
  }

  /** Returns the fewest bytes that a step can move. */
  long floorBytes() {
    long elements = workload.elements();
    return switch (variant) {
      case PLAIN, ARRAY -> elements * method.floorBytes();
      case CLIP -> elements * (method.floorBytes() + 4);
      case BF16 -> elements * (method.floorBytes() + 2);
      case BF16_STATE -> elements * 14;
      case COMPACT -> elements * 12;
      case SPARSE -> Variant.ROWS * workload.shapes().getFirst().getLast() * method.floorBytes();
    };
  }

  Optional<Baseline> baseline() {
    if (variant == Variant.ARRAY && workload.equals(Workload.GPT2)) {
      return Optional.of(new Baseline("native", new Case(workload, method, Variant.PLAIN), 1.5));
    }
    Workload tenth =
        switch (workload.name()) {
          case "many", "wide" -> Workload.TINY;
          case "more" -> Workload.MANY;
          case "wider" -> Workload.WIDE;
          default -> null;
        };
    return Optional.ofNullable(tenth)
        .map(other -> new Baseline(other.name(), new Case(other, method, variant), 10));
  }

  /**
   * Returns how many steps a GPU gets between two waits: enough to hide the wait, and too few to
   * fill the driver's queue, which would count as host time.
   */
  int burst() {
    boolean slow = method.equals(Method.MUON) || workload.equals(Workload.REHEARSAL);
    return slow ? 2 : Math.clamp(10_000_000_000L / floorBytes(), 1, 32);
  }
}
