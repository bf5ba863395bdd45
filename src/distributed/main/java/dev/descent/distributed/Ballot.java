package dev.descent.distributed;

import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.List;

/**
 * What a worker tells the others before a step.
 *
 * @param rates a hash of its rules and gradient scale
 * @param faults as {@link PendingFaults} has them
 */
record Ballot(int rates, Intent intent, BitSet faults) {
  /** Returns what holds for all the workers, or throws if they cannot step together. */
  static Ballot count(List<byte[]> messages) {
    Ballot all = decode(messages.getFirst());
    for (int rank = 1; rank < messages.size(); rank++) {
      Ballot one = decode(messages.get(rank));
      if (one.rates != all.rates) {
        throw new IllegalStateException(
            "Workers 0 and %d have different learning rates or gradient scales, or other settings of a rule; call each setter alike on all. No step was taken"
                .formatted(rank));
      }
      all.faults.or(one.faults);
      all = new Ballot(all.rates, all.intent.merge(one.intent), all.faults);
    }
    return all;
  }

  byte[] encode() {
    byte[] gradients = intent.encode();
    byte[] bits = faults.toByteArray();
    ByteBuffer message = ByteBuffer.allocate(2 * Integer.BYTES + gradients.length + bits.length);
    return message.putInt(rates).putInt(gradients.length).put(gradients).put(bits).array();
  }

  private static Ballot decode(byte[] bytes) {
    ByteBuffer message = ByteBuffer.wrap(bytes);
    int rates = message.getInt();
    byte[] gradients = new byte[message.getInt()];
    message.get(gradients);
    return new Ballot(rates, Intent.decode(gradients), BitSet.valueOf(message));
  }
}
