package dev.descent.distributed.internal.sharding;

import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.internal.optimizer.Bindings;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The gradients that a worker brings to a reduction, or that all of them do between them.
 *
 * @param present the parameters that have one
 * @param wide those whose gradient is F32. Any other has its weight's type
 */
record GradientPresence(BitSet present, BitSet wide) {
  static GradientPresence none() {
    return new GradientPresence(new BitSet(), new BitSet());
  }

  static GradientPresence of(Bindings tensors) {
    GradientPresence presence = none();
    for (int i = 0; i < tensors.size(); i++) {
      presence.add(i, tensors.get(i).gradient());
    }
    return presence;
  }

  static GradientPresence decode(byte[] message) {
    List<byte[]> parts = Frames.split(message);
    return new GradientPresence(BitSet.valueOf(parts.get(0)), BitSet.valueOf(parts.get(1)));
  }

  void add(int parameter, @Nullable Tensor gradient) {
    present.set(parameter, gradient != null);
    wide.set(parameter, gradient != null && gradient.type() == DType.F32);
  }

  byte[] encode() {
    return Frames.join(List.of(present.toByteArray(), wide.toByteArray()));
  }

  /** Returns the gradients that at least one of two workers has. */
  GradientPresence onEither(GradientPresence other) {
    return new GradientPresence(union(present, other.present), union(wide, other.wide));
  }

  /** Returns the gradients that both of two workers have. */
  GradientPresence onBoth(GradientPresence other) {
    GradientPresence both = onEither(other);
    both.present.and(present);
    both.present.and(other.present);
    both.wide.and(both.present);
    return both;
  }

  /** Returns the narrowest type that holds every worker's gradient of a parameter exactly. */
  DType typeOf(int parameter, Bindings tensors) {
    return wide.get(parameter) ? DType.F32 : tensors.get(parameter).weight().type();
  }

  static BitSet union(BitSet first, BitSet second) {
    BitSet both = (BitSet) first.clone();
    both.or(second);
    return both;
  }
}
