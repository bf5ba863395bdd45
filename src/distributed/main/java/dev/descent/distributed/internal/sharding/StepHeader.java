package dev.descent.distributed.internal.sharding;

import dev.descent.distributed.internal.transport.Frames;
import java.util.Arrays;
import java.util.BitSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * What a worker tells the others before a step, or what holds for all of them.
 *
 * @param settingsHash of its rules and gradient scale
 * @param layoutHash of its parameters
 * @param faults as {@link PendingFaults} has them
 * @param earlyRounds how many rounds of the reduction it has started ahead of the step
 * @param stale whether a gradient has changed since one of those rounds could read it
 * @param canOverlap whether the background channel is free for this optimizer
 * @param newOrder from worker 0, the order of its calls of {@code gradientReady} if that is new
 */
record StepHeader(
    int settingsHash,
    int layoutHash,
    GradientPresence gradients,
    Set<String> faults,
    int earlyRounds,
    boolean stale,
    boolean canOverlap,
    List<Integer> newOrder) {
  /** Returns what holds for all the workers, or throws if they cannot step together. */
  static StepHeader merge(List<byte[]> messages) {
    StepHeader first = decode(messages.getFirst());
    int earlyRounds = first.earlyRounds;
    boolean stale = first.stale;
    boolean canOverlap = first.canOverlap;
    for (int rank = 1; rank < messages.size(); rank++) {
      StepHeader other = decode(messages.get(rank));
      if (other.settingsHash != first.settingsHash) {
        throw new IllegalStateException(
            "Workers 0 and %d have different learning rates or gradient scales, or other settings of a rule; call each setter alike on all. No step was taken"
                .formatted(rank));
      }
      if (other.layoutHash != first.layoutHash) {
        throw new IllegalStateException(
            "Workers 0 and %d have different parameters; remove the same ones on all. No step was taken"
                .formatted(rank));
      }
      first.gradients.present().or(other.gradients.present());
      first.gradients.wide().or(other.gradients.wide());
      first.faults.addAll(other.faults);
      earlyRounds = Math.max(earlyRounds, other.earlyRounds);
      stale |= other.stale;
      canOverlap &= other.canOverlap;
    }
    return new StepHeader(
        first.settingsHash,
        first.layoutHash,
        first.gradients,
        first.faults,
        earlyRounds,
        stale,
        canOverlap,
        first.newOrder);
  }

  byte[] encode() {
    return Frames.join(
        List.of(
            Frames.joinInts(
                settingsHash, layoutHash, earlyRounds, stale ? 1 : 0, canOverlap ? 1 : 0),
            gradients.present().toByteArray(),
            gradients.wide().toByteArray(),
            Frames.joinText(faults),
            Frames.joinInts(newOrder.stream().mapToInt(Integer::intValue).toArray())));
  }

  private static StepHeader decode(byte[] message) {
    List<byte[]> parts = Frames.split(message);
    int[] numbers = Frames.splitInts(parts.get(0));
    return new StepHeader(
        numbers[0],
        numbers[1],
        new GradientPresence(BitSet.valueOf(parts.get(1)), BitSet.valueOf(parts.get(2))),
        new LinkedHashSet<>(Frames.splitText(parts.get(3))),
        numbers[2],
        numbers[3] != 0,
        numbers[4] != 0,
        Arrays.stream(Frames.splitInts(parts.get(4))).boxed().toList());
  }
}
