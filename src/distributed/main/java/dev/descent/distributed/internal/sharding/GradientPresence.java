package dev.descent.distributed.internal.sharding;

import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.internal.optimizer.Bindings;
import java.util.BitSet;

/**
 * The gradients that a worker brings to a step, or that all of them do between them.
 *
 * @param present the parameters that have one
 * @param wide those whose gradient is F32. Any other has its weight's type
 */
record GradientPresence(BitSet present, BitSet wide) {
  static GradientPresence of(Bindings tensors) {
    GradientPresence presence = new GradientPresence(new BitSet(), new BitSet());
    for (int i = 0; i < tensors.size(); i++) {
      Tensor gradient = tensors.get(i).gradient();
      presence.present.set(i, gradient != null);
      presence.wide.set(i, gradient != null && gradient.type() == DType.F32);
    }
    return presence;
  }

  /** Returns the narrowest type that holds every worker's gradient of a parameter exactly. */
  DType typeOf(int parameter, Bindings tensors) {
    return wide.get(parameter) ? DType.F32 : tensors.get(parameter).weight().type();
  }
}
