package dev.descent.internal.checkpoint;

import java.util.List;

/** Finds a range of a tensor's elements in the parts that the files hold, however they are cut. */
final class Coverage {
  /** The elements of a whole tensor that one file holds. */
  interface Part {
    long first();

    long end();
  }

  /** Plans the load of the elements from {@code first} to {@code end}, which lie in one part. */
  interface Planner<T> {
    void plan(T part, long first, long end);
  }

  private Coverage() {}

  /**
   * Plans each of {@code size} elements once, from {@code first} on, in ranges that suit one {@link
   * CopyOp}. Throws if the parts leave a gap.
   *
   * @param parts in the order of their first elements
   */
  static <T extends Part> void plan(
      String name, List<T> parts, long first, long size, Planner<T> planner) {
    long covered = first;
    long end = first + size;
    for (T part : parts) {
      long reach = Math.min(end, part.end());
      while (part.first() <= covered && covered < reach) {
        long stop = Math.min(reach, covered + CopyOp.sizeFor(size));
        planner.plan(part, covered, stop);
        covered = stop;
      }
    }
    if (covered < end) {
      throw new BadCheckpointException(
          "element %d of parameter %s is in none of the files given; a shard is missing"
              .formatted(covered, BadCheckpointException.quote(name)));
    }
  }
}
