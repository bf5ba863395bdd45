package dev.descent.benchmarks.harness;

import dev.descent.benchmarks.harness.Side.Role;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * What was measured for one case.
 *
 * @param series one of Descent's, any number of peers', and at most one baseline and one floor
 * @param details further columns of the table
 */
public record Result(Setup setup, String name, List<Series> series, List<Detail> details) {
  /** These two peers are not eager, so they have their own columns and do not set the ratio. */
  static final String COMPILE = "compile";

  static final String GRAPH = "graph";

  /** A figure that only some cases have, such as the size of a file. */
  public record Detail(String title, double value) {}

  /** Makes a result that has only times. */
  public Result(Setup setup, String name, List<Series> series) {
    this(setup, name, series, List.of());
  }

  Series descent() {
    return withRole(Role.DESCENT).findFirst().orElseThrow();
  }

  Optional<Series> baseline() {
    return withRole(Role.BASELINE).findFirst();
  }

  Optional<Series> fastestPeer() {
    return withRole(Role.PEER)
        .filter(peer -> !peer.name().equals(COMPILE) && !peer.name().equals(GRAPH))
        .min(Comparator.comparingDouble(peer -> peer.median().millis()));
  }

  /** Returns the fastest eager peer's time over Descent's. */
  Optional<Ratio> ratio() {
    return fastestPeer().map(this::overDescent);
  }

  Optional<Ratio> ratio(String peer) {
    return withRole(Role.PEER).filter(s -> s.name().equals(peer)).findAny().map(this::overDescent);
  }

  /** Returns the share of the memory's bandwidth that Descent reaches. */
  Optional<Ratio> share() {
    return withRole(Role.FLOOR).findFirst().map(this::overDescent);
  }

  Optional<Ratio> overBaseline() {
    return baseline().map(baseline -> Ratio.of(descent(), baseline));
  }

  private Ratio overDescent(Series other) {
    return Ratio.of(other, descent());
  }

  private Stream<Series> withRole(Role role) {
    return series.stream().filter(each -> each.role() == role);
  }
}
