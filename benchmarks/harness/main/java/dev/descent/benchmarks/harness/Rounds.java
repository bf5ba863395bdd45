package dev.descent.benchmarks.harness;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * The timing loop. Each round times every side once, so that the machine's drift affects all alike.
 *
 * @param sideSeconds how long each side runs in a round; it makes at least one call
 * @param fewest the number of rounds for a slow case
 * @param most the number of rounds for the others
 */
public record Rounds(double warmUpSeconds, double sideSeconds, int fewest, int most) {
  static final Rounds FULL = new Rounds(1, 0.15, 3, 5);
  static final Rounds QUICK = new Rounds(0.4, 0.06, 1, 3);

  /** A case is slow once its rounds have taken this long. */
  private static final double SLOW_SECONDS = 3;

  Rounds exactly(int count) {
    return new Rounds(warmUpSeconds, sideSeconds, count, count);
  }

  /** Runs a side until the JIT has had time to compile it, and returns it. */
  public Side warmUp(Side side) {
    Timing _ = side.timer().time(warmUpSeconds);
    return side;
  }

  /** Times the sides, which must be warm, and returns their series in the same order. */
  public List<Series> time(List<Side> sides) {
    List<List<Timing>> rounds = new ArrayList<>();
    Deadline slow = Deadline.in(SLOW_SECONDS);
    while (rounds.size() < (slow.passed() ? fewest : most)) {
      rounds.add(sides.stream().map(side -> side.timer().time(sideSeconds)).toList());
    }
    return IntStream.range(0, sides.size())
        .mapToObj(
            i ->
                new Series(
                    sides.get(i).role(),
                    sides.get(i).name(),
                    rounds.stream().map(round -> round.get(i)).toList()))
        .toList();
  }
}
