package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Access;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.memory.Span;

/** Buffers of one stride for each of a kernel's operands, in which a tensor's tail is padded. */
final class TailTiles {
  private final Operands operands = new Operands();
  private final Access[] accesses;
  private final int stride;

  /**
   * Each operand's tile, then a stride of zeros, then one of NaN. This keeps native tiles from
   * being collected, since the operands hold only their addresses.
   */
  private final Span[] memory;

  TailTiles(Access[] accesses, int stride) {
    this.accesses = accesses;
    this.stride = stride;
    memory = new Span[accesses.length];
    for (int i = 0; i < accesses.length; i++) {
      Access access = accesses[i];
      memory[i] = access.kind().newTile(access.type(), 3 * stride);
      memory[i].slice(2L * stride, stride).memory().fill((byte) -1);
      operands.place(access.operand(), memory[i]);
    }
  }

  /** Copies elements in, and pads them with zeros, or the gradient with NaN. */
  Operands fill(Operands tensor, long start, long gradientStart, int count, boolean nan) {
    operands.coefficients = tensor.coefficients;
    operands.padding = stride - count;
    operands.factor = tensor.factor;
    operands.noise = tensor.noise + (int) start * Operands.NOISE_STRIDE;
    for (Access access : accesses) {
      boolean gradient = access.operand() == Operand.GRADIENT;
      operands.copy(access, gradient && nan ? 2L * stride : stride, operands, 0, stride);
      tensor.copy(access, gradient ? gradientStart : start, operands, 0, count);
    }
    return operands;
  }

  /** Copies back what the kernel wrote. */
  void drain(Operands tensor, long start, long gradientStart, int count) {
    for (Access access : accesses) {
      if (access.written()) {
        boolean gradient = access.operand() == Operand.GRADIENT;
        operands.copy(access, 0, tensor, gradient ? gradientStart : start, count);
      }
    }
  }
}
