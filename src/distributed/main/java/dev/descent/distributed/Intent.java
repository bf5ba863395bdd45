package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.internal.optimizer.Bindings;
import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;

/**
 * The gradients that a worker brings to a step, or that all of them do between them.
 *
 * @param absent the parameters without one
 * @param types the types of the others
 */
record Intent(BitSet absent, Set<DType> types) {
  private static final List<DType> GRADIENT_TYPES = List.of(DType.F32, DType.BF16, DType.F16);

  static Intent of(Bindings tensors) {
    Intent intent = new Intent(new BitSet(), EnumSet.noneOf(DType.class));
    for (int i = 0; i < tensors.size(); i++) {
      Tensor gradient = tensors.get(i).gradient();
      if (gradient == null) {
        intent.absent.set(i);
      } else {
        intent.types.add(gradient.type());
      }
    }
    return intent;
  }

  static Intent decode(byte[] message) {
    BitSet bits = BitSet.valueOf(message);
    Set<DType> types = EnumSet.noneOf(DType.class);
    bits.get(0, Byte.SIZE).stream().forEach(bit -> types.add(GRADIENT_TYPES.get(bit)));
    return new Intent(bits.get(Byte.SIZE, Byte.SIZE * message.length), types);
  }

  byte[] encode() {
    int mask = types.stream().mapToInt(type -> 1 << GRADIENT_TYPES.indexOf(type)).sum();
    byte[] bits = absent.toByteArray();
    return ByteBuffer.allocate(1 + bits.length).put((byte) mask).put(bits).array();
  }

  /** A parameter takes a step if any worker has a gradient for it. */
  Intent merge(Intent other) {
    BitSet both = (BitSet) absent.clone();
    both.and(other.absent);
    Set<DType> either = EnumSet.noneOf(DType.class);
    either.addAll(types);
    either.addAll(other.types);
    return new Intent(both, either);
  }

  BitSet active(int parameters) {
    BitSet active = (BitSet) absent.clone();
    active.flip(0, parameters);
    return active;
  }

  /** Returns the narrowest type that holds every gradient exactly. */
  DType commonType() {
    return types.size() == 1 ? types.iterator().next() : DType.F32;
  }
}
