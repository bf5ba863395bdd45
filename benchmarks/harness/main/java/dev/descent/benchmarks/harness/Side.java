package dev.descent.benchmarks.harness;

/** One of the things that a case compares. */
public record Side(Role role, String name, Timer timer) {
  /** What a side's time is used for. */
  public enum Role {
    /** What the case is about. */
    DESCENT,
    /** Another library. The fastest peer gives the case's ratio. */
    PEER,
    /** What Descent's time is shown as a multiple of, such as the same step without an option. */
    BASELINE,
    /** The time that the case's fewest possible bytes take at the memory's bandwidth. */
    FLOOR
  }

  /** Returns the side of a case that has only one way to use Descent. */
  public static Side descent(Timer timer) {
    return new Side(Role.DESCENT, "Descent", timer);
  }
}
