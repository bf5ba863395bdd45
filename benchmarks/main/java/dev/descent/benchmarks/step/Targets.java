package dev.descent.benchmarks.step;

import static dev.descent.benchmarks.harness.Target.speedUp;

import dev.descent.benchmarks.harness.Target;

/** What each step must reach. Those for CUDA are worked out from the bytes, for an H100. */
final class Targets {
  private Targets() {}

  static Target of(Case subject, boolean cuda) {
    Variant variant = subject.variant();
    if (variant != Variant.AVERAGE && subject.baseline().isPresent()) {
      return Target.withinBaseline(1.1);
    }
    boolean elementWise = !subject.method().rule().descriptor().needsWholeTensor();
    return switch (subject.workload().name()) {
      case "lora" -> speedUp(!elementWise ? 1 : cuda ? 10 : 5);
      case "tiny" -> speedUp(elementWise ? 20 : 1);
      case "many", "more" -> speedUp(1);
      default ->
          switch (variant) {
            case CLIP -> speedUp(cuda ? 1.4 : 1.25);
            case BF16, BF16_STATE -> speedUp(2);
            case COMPACT -> speedUp(cuda ? 2 : 2.2);
            case OFFLOAD -> new Target(0, 0.8, 0);
            case SPARSE -> speedUp(cuda ? 3 : 2);
            default -> ofLarge(subject.method(), cuda);
          };
    };
  }

  private static Target ofLarge(Method method, boolean cuda) {
    return switch (method.label()) {
      case "lamb" -> cuda ? speedUp(2.5) : new Target(0, 0.85, 0);
      case "adafactor" -> speedUp(3);
      case "muon" -> speedUp(cuda ? 1.5 : 1.2);
      default -> new Target(cuda ? 1.1 : 1, Target.bandwidthLimit(cuda), 0);
    };
  }
}
