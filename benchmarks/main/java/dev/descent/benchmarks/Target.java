package dev.descent.benchmarks;

/**
 * What a case must reach.
 *
 * @param ratio the least for the best eager peer's time over ours, or 0 if the peer does not count
 * @param share the least share of the measured bandwidth, or 0
 */
record Target(double ratio, double share) {
  static final Target NONE = new Target(0, 0);

  /** Returns the share of the bandwidth from which a step cannot be made much faster. */
  static double limit(boolean cuda) {
    return cuda ? 0.92 : 0.90;
  }

  static Target of(Case subject, boolean cuda) {
    if (subject.baseline().isPresent()) {
      return NONE;
    }
    if (subject.workload().equals(Workload.LORA)) {
      return times(cuda ? 10 : 3);
    }
    if (subject.workload().equals(Workload.TINY)) {
      return times(cuda ? 20 : 8);
    }
    return switch (subject.variant()) {
      case CLIP -> times(1.4);
      case BF16, BF16_STATE -> times(2);
      case COMPACT -> times(2.2);
      case SPARSE -> times(cuda ? 3 : 2);
      case PLAIN, ARRAY -> ofLarge(subject.method(), cuda);
    };
  }

  private static Target ofLarge(Method method, boolean cuda) {
    return switch (method.label()) {
      case "sgd", "momentum", "nesterov", "adagrad", "adam", "adamw" ->
          new Target(cuda ? 1.1 : 1, limit(cuda));
      case "rmsprop" -> times(cuda ? 2.5 : 4);
      case "adadelta" -> times(cuda ? 3.5 : 6);
      case "adamax", "nadam", "radam" -> times(cuda ? 2.5 : 3);
      case "muon" -> times(cuda ? 1.5 : 1);
      default -> times(1);
    };
  }

  private static Target times(double ratio) {
    return new Target(ratio, 0);
  }
}
