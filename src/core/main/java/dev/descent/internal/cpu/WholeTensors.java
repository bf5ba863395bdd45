package dev.descent.internal.cpu;

import dev.descent.DType;
import dev.descent.Muon;
import dev.descent.internal.cpu.Partition.Piece;
import dev.descent.internal.cpu.frame.Operand;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.plan.Slot;
import java.lang.foreign.Arena;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What LAMB and Muon do between their dry run and their update. */
final class WholeTensors implements AutoCloseable {
  private final DenseSweep sweep;
  private final Arena arena = Arena.ofShared();
  private final Span directions;
  private final NewtonSchulz newtonSchulz;
  private final long scratchBytes;

  WholeTensors(Team team, List<CpuSlot> slots) {
    sweep = new DenseSweep(team, slots, false);
    List<CpuSlot> matrices = slots.stream().filter(slot -> muonOf(slot) != null).toList();
    List<ScratchDemand> demands =
        matrices.stream().map(slot -> ScratchDemand.of(slot.slot())).toList();
    newtonSchulz = new NewtonSchulz(team, NewtonSchulz.Extents.of(demands));
    scratchBytes = scratchBytes(demands, team.threads());
    long elements = matrices.stream().mapToLong(slot -> slot.slot().size()).sum();
    directions = new Span(HostMemory.allocate(elements * DType.BF16.bytes(), arena), DType.BF16);
    long used = 0;
    for (CpuSlot matrix : matrices) {
      matrix.place(Operand.DIRECTION, directions.slice(used, matrix.slot().size()));
      used += matrix.slot().size();
    }
  }

  /** Sets each tensor's factor, and orthogonalizes Muon's directions. */
  void prepare() {
    Piece[] pieces = sweep.preview();
    for (int i = 0; i < pieces.length; ) {
      CpuSlot slot = pieces[i].slot;
      double squares = 0;
      double weightSquares = 0;
      for (; i < pieces.length && pieces[i].slot.equals(slot); i++) {
        squares += pieces[i].squares;
        weightSquares += pieces[i].weightSquares;
      }
      if (slot.passes != null) {
        prepare(slot, squares, weightSquares);
      }
    }
  }

  long scratchBytes() {
    return scratchBytes;
  }

  static long scratchBytes(List<ScratchDemand> parameters, int threads) {
    List<ScratchDemand> matrices =
        parameters.stream().filter(p -> p.rule().rule() instanceof Muon).toList();
    return DType.BF16.bytes() * matrices.stream().mapToLong(ScratchDemand::size).sum()
        + NewtonSchulz.Extents.of(matrices).scratchBytes(threads);
  }

  @Override
  public void close() {
    arena.close();
  }

  private void prepare(CpuSlot slot, double squares, double weightSquares) {
    Muon muon = muonOf(slot);
    if (muon == null) {
      boolean trusted = squares > 0 && weightSquares > 0;
      slot.operands.factor = trusted ? (float) Math.sqrt(weightSquares / squares) : 1;
      return;
    }
    Slot matrix = slot.slot();
    int rows = Math.toIntExact(matrix.shape().get(0));
    int columns = Math.toIntExact(matrix.shape().get(1));
    slot.operands.factor = (float) muon.rateAdjustment().factor(rows, columns);
    float inverseNorm = (float) (1 / Math.max(Math.sqrt(squares), muon.epsilon()));
    newtonSchulz.run(
        slot.operands.offset(Operand.DIRECTION), rows, columns, inverseNorm, muon.newtonSchulz());
  }

  private static @Nullable Muon muonOf(CpuSlot slot) {
    return slot.slot().layout().rule().rule() instanceof Muon muon ? muon : null;
  }
}
