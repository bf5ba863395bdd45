package dev.descent.internal.cpu;

import static java.util.Objects.requireNonNull;

import dev.descent.internal.cpu.Partition.Piece;
import dev.descent.internal.cpu.frame.Passes;
import dev.descent.internal.cpu.frame.Workspace;
import dev.descent.internal.cpu.threads.Workers;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.plan.Squares;
import java.util.Arrays;
import java.util.List;

/** Runs passes over all elements of some tensors, leaving out those that have no gradient. */
final class DenseSweep {
  private enum Pass {
    NORM,
    PREVIEW,
    UPDATE
  }

  private final Team team;
  private final Partition partition;
  private final WorkArray workArray;

  /**
   * Each piece's {@link Squares}, in one array since another core reads it. Empty if not measured.
   */
  private final double[] measured;

  private final Workers.Job norm = (task, worker) -> run(Pass.NORM, task, worker);
  private final Workers.Job preview = (task, worker) -> run(Pass.PREVIEW, task, worker);
  private final Workers.Job update = this::updateTask;

  /** The first tasks leave the other processors to the JIT, which is what they wait for. */
  private int soloTasks = 160;

  /** An update that follows a dry run starts from the end, which is still in the cache. */
  private boolean backwards;

  /** With {@code measures}, its updates keep their sums for {@link #reportSquares}. */
  DenseSweep(Team team, List<CpuSlot> slots, boolean measures, WorkArray workArray) {
    this.workArray = workArray;
    this.team = team;
    this.partition = new Partition(slots);
    measured = new double[measures ? partition.pieces.length * Squares.SUMS : 0];
  }

  /** Also marks each slot whose gradient is not finite. */
  double squaredNorm() {
    team.run(partition.tasks(), norm);
    double sum = 0;
    for (Piece piece : partition.pieces) {
      double squares = piece.slot.passes == null ? 0 : piece.squares;
      if (!Double.isFinite(squares)) {
        piece.slot.causesSkip = true;
      }
      sum += squares;
    }
    return sum;
  }

  /** Does the dry run of whole-tensor rules, and returns the pieces, which hold its sums. */
  Piece[] preview() {
    backwards = true;
    team.run(partition.tasks(), preview);
    return partition.pieces;
  }

  void update() {
    if (soloTasks == 0) {
      team.run(partition.tasks(), update);
      return;
    }
    int solo = Math.min(soloTasks, partition.tasks());
    soloTasks -= solo;
    Workers.runAlone(solo, update);
    if (solo < partition.tasks()) {
      team.run(partition.tasks() - solo, (task, worker) -> update.run(solo + task, worker));
    }
  }

  /** Adds what the update has measured to the counters. */
  void reportSquares(CpuCounters counters) {
    for (int i = 0; i < partition.pieces.length; i++) {
      CpuSlot slot = partition.pieces[i].slot;
      if (slot.passes != null) {
        counters.addSquares(slot.index(), measured, i * Squares.SUMS);
      }
    }
  }

  private void updateTask(int task, int worker) {
    run(Pass.UPDATE, backwards ? partition.tasks() - 1 - task : task, worker);
  }

  private void run(Pass pass, int task, int worker) {
    Workspace work = team.workspace(worker);
    for (int i = partition.firstPiece(task), end = partition.firstPiece(task + 1); i < end; i++) {
      Piece piece = partition.pieces[i];
      CpuSlot slot = piece.slot;
      Passes passes = slot.passes;
      if (passes == null) {
        continue;
      }
      if (pass == Pass.NORM) {
        requireNonNull(passes.norm()).measure(slot.operands, piece.start, piece.count, work);
        piece.squares = work.squares;
        continue;
      }
      Operands operands = workArray.operands(piece, worker);
      if (pass == Pass.PREVIEW) {
        requireNonNull(passes.preview()).measure(operands, piece.start, piece.count, work);
        piece.directionSquares = work.squares;
        piece.weightSquares = work.weightSquares;
        continue;
      }
      if (passes.update().run(operands, piece.start, piece.start, piece.count, work) > 0) {
        slot.unusable = true;
      }
      if (measured.length > 0) {
        work.measured[Squares.GRADIENT] += piece.squares; // One of the two is 0.
        System.arraycopy(work.measured, 0, measured, i * Squares.SUMS, Squares.SUMS);
        Arrays.fill(work.measured, 0);
      }
    }
  }
}
