package dev.descent.distributed.internal.sharding;

import dev.descent.distributed.internal.transport.Frames;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * What a worker tells the others in the one exchange before a step, or what holds for all of them.
 *
 * @param ready false if its adapter must first agree with the others on a change of the model
 * @param examples the number that its adapter wants summed over the workers
 * @param fingerprints digests of its run. There is one for all workers unless they may differ
 * @param faults as {@link PendingFaults} has them
 * @param earlyRounds how many rounds of the reduction it has started ahead of the step
 * @param stale whether a gradient has changed since one of those rounds could read it
 * @param canOverlap whether the background channel is free for this optimizer
 * @param newOrder from worker 0, the order of its calls of {@code gradientReady} if that is new
 */
record StepHeader(
    boolean ready,
    double examples,
    Set<Long> fingerprints,
    GradientPresence gradients,
    Set<String> faults,
    int earlyRounds,
    boolean stale,
    boolean canOverlap,
    List<Integer> newOrder) {
  /** Returns what holds for all the workers. */
  static StepHeader merge(List<byte[]> messages) {
    StepHeader all = decode(messages.getFirst());
    for (byte[] message : messages.subList(1, messages.size())) {
      all = all.and(decode(message));
    }
    return all;
  }

  /** Encodes one worker's header. */
  byte[] encode() {
    ByteBuffer numbers = ByteBuffer.allocate(2 * Long.BYTES);
    numbers.putDouble(examples).putLong(fingerprints.iterator().next());
    return Frames.join(
        List.of(
            numbers.array(),
            Frames.joinInts(ready ? 1 : 0, earlyRounds, stale ? 1 : 0, canOverlap ? 1 : 0),
            gradients.encode(),
            Frames.joinText(faults),
            Frames.joinInts(newOrder.stream().mapToInt(Integer::intValue).toArray())));
  }

  private static StepHeader decode(byte[] message) {
    List<byte[]> parts = Frames.split(message);
    ByteBuffer numbers = ByteBuffer.wrap(parts.get(0));
    int[] ints = Frames.splitInts(parts.get(1));
    return new StepHeader(
        ints[0] != 0,
        numbers.getDouble(),
        Set.of(numbers.getLong()),
        GradientPresence.decode(parts.get(2)),
        new LinkedHashSet<>(Frames.splitText(parts.get(3))),
        ints[1],
        ints[2] != 0,
        ints[3] != 0,
        Arrays.stream(Frames.splitInts(parts.get(4))).boxed().toList());
  }

  private StepHeader and(StepHeader later) {
    return new StepHeader(
        ready && later.ready,
        examples + later.examples,
        union(fingerprints, later.fingerprints),
        gradients.onEither(later.gradients),
        union(faults, later.faults),
        Math.max(earlyRounds, later.earlyRounds),
        stale || later.stale,
        canOverlap && later.canOverlap,
        newOrder);
  }

  private static <T> Set<T> union(Set<T> first, Set<T> second) {
    Set<T> both = new LinkedHashSet<>(first);
    both.addAll(second);
    return both;
  }
}
