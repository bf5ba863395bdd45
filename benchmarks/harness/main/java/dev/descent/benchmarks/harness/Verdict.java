package dev.descent.benchmarks.harness;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/**
 * How a result stands against its target.
 *
 * @param shortfalls what a missed case falls short in
 */
record Verdict(Kind kind, List<String> shortfalls) {
  private static final double TIE = 0.03;
  private static final double HOST_MILLIS = 0.015;
  private static final long CUDA_HEAP_BYTES = 1024;

  /** Less than one small object: the measurement's own noise. */
  private static final long CPU_HEAP_BYTES = 16;

  enum Kind {
    MET,
    /** Short of its target, but as fast as the memory allows. */
    AT_THE_LIMIT,
    /** Short of its target, and level with the peer. */
    TIE,
    MISSED,
    /** The target needs a peer, and none ran. */
    NO_PEER,
    NO_TARGET
  }

  static Verdict of(Result result) {
    List<String> slow = speedShortfalls(result);
    List<String> costs = costShortfalls(result);
    if (costs.isEmpty()) {
      if (result.target().equals(Target.NONE)) {
        return new Verdict(Kind.NO_TARGET, List.of());
      }
      if (result.target().ratio() > 0 && result.ratio().isEmpty()) {
        return new Verdict(Kind.NO_PEER, List.of());
      }
      if (slow.isEmpty()) {
        return new Verdict(Kind.MET, List.of());
      }
      double limit = Target.bandwidthLimit(result.setup().cuda());
      if (result.share().filter(share -> share.median() >= limit).isPresent()) {
        return new Verdict(Kind.AT_THE_LIMIT, List.of());
      }
      if (List.of("ratio", "share").containsAll(slow)
          && result.ratio().filter(ratio -> Math.abs(ratio.median() - 1) <= TIE).isPresent()) {
        return new Verdict(Kind.TIE, List.of());
      }
    }
    slow.addAll(costs);
    return new Verdict(Kind.MISSED, List.copyOf(slow));
  }

  String label() {
    String word = kind.name().toLowerCase(Locale.ROOT).replace('_', ' ');
    return word + (shortfalls.isEmpty() ? "" : ": " + String.join(", ", shortfalls));
  }

  private static List<String> speedShortfalls(Result result) {
    List<String> shortfalls = new ArrayList<>();
    Target target = result.target();
    if (isBelow(result.ratio(), target.ratio())) {
      shortfalls.add("ratio");
    }
    if (isBelow(result.share(), target.share())) {
      shortfalls.add("share");
    }
    // We must not lose to these, unless the target itself allows a loss.
    for (String peer : List.of(Result.COMPILE, Result.GRAPH)) {
      if (isBelow(result.ratio(peer), Math.min(target.ratio(), 1) * (1 - TIE))) {
        shortfalls.add(peer);
      }
    }
    if (target.overBaseline() > 0
        && result.overBaseline().orElseThrow().median() > target.overBaseline()) {
      shortfalls.add("baseline");
    }
    return shortfalls;
  }

  /** Returns the shortfalls that being at the limit of the bandwidth does not excuse. */
  private static List<String> costShortfalls(Result result) {
    List<String> shortfalls = new ArrayList<>();
    Long heapBytes = result.heapBytes();
    if (heapBytes != null
        && heapBytes >= (result.setup().cuda() ? CUDA_HEAP_BYTES : CPU_HEAP_BYTES)) {
      shortfalls.add("heap");
    }
    if (result.descent().median().hostMillis() > HOST_MILLIS) {
      shortfalls.add("host");
    }
    return shortfalls;
  }

  private static boolean isBelow(Optional<Ratio> ratio, double least) {
    return ratio.filter(each -> each.median() < least).isPresent();
  }
}
