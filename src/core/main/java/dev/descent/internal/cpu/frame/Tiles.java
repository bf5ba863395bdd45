package dev.descent.internal.cpu.frame;

import dev.descent.internal.Span;
import dev.descent.internal.cpu.trace.Access;
import dev.descent.internal.cpu.trace.Operands;
import java.lang.foreign.MemorySegment;

/** One stride of each of a kernel's operands, in which the end of a tensor is padded. */
final class Tiles {
  private final Operands operands = new Operands();
  private final Access[] accesses;

  /** Keeps native tiles from being collected, since the operands hold only their addresses. */
  private final Span[] memory;

  Tiles(Access[] accesses) {
    this.accesses = accesses;
    memory = new Span[accesses.length];
    for (int i = 0; i < accesses.length; i++) {
      Access access = accesses[i];
      Span tile = access.kind().newTile(access.type());
      memory[i] = tile;
      operands.place(access.operand(), tile);
    }
  }

  /** Copies elements in, and pads them with zeros, or the gradient with NaN. */
  Operands fill(Operands tensor, long start, long gradientStart, int count, boolean nan) {
    operands.coefficients = tensor.coefficients;
    operands.factor = tensor.factor;
    operands.noise = tensor.noise + (int) start * Operands.NOISE_STRIDE;
    for (int i = 0; i < accesses.length; i++) {
      Access access = accesses[i];
      boolean gradient = access.operand() == Operand.GRADIENT;
      memory[i].memory().fill((byte) (gradient && nan ? -1 : 0));
      copy(access, tensor, gradient ? gradientStart : start, operands, 0, count);
    }
    return operands;
  }

  /** Copies back what the kernel wrote. */
  void drain(Operands tensor, long start, long gradientStart, int count) {
    for (Access access : accesses) {
      if (access.written()) {
        boolean gradient = access.operand() == Operand.GRADIENT;
        copy(access, operands, 0, tensor, gradient ? gradientStart : start, count);
      }
    }
  }

  private static void copy(
      Access access, Operands source, long from, Operands target, long to, int count) {
    int operand = access.operand();
    MemorySegment.copy(
        source.segment(operand),
        source.offset(operand) + access.bytesOf(from),
        target.segment(operand),
        target.offset(operand) + access.bytesOf(to),
        access.bytesOf(count));
  }
}
