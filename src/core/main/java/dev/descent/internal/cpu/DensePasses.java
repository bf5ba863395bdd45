package dev.descent.internal.cpu;

import static java.util.Objects.requireNonNull;

import dev.descent.internal.cpu.Partition.Chunk;
import dev.descent.internal.cpu.frame.CompiledPasses;
import dev.descent.internal.cpu.frame.Workspace;
import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.plan.ParameterSquares;
import java.util.Arrays;
import java.util.List;

/** Runs passes over all elements of some tensors, leaving out those that have no gradient. */
final class DensePasses {
  private enum Pass {
    NORM,
    DRY_RUN,
    UPDATE
  }

  private final TaskRunner runner;
  private final Partition partition;
  private final WorkArray workArray;

  /**
   * Each chunk's {@link ParameterSquares}, in one array since another core reads it. Empty if not
   * measured.
   */
  private final double[] measured;

  private final ThreadPool.Job norm = (task, thread) -> run(Pass.NORM, task, thread);
  private final ThreadPool.Job dryRun = (task, thread) -> run(Pass.DRY_RUN, task, thread);
  private final ThreadPool.Job update = this::updateTask;

  /** The first tasks run on one thread, which leaves the other cores to the JIT compiler. */
  private int soloTasks = 160;

  /** After a dry run, each thread starts from the end of its range, which is still in its cache. */
  private boolean backwards;

  /** With {@code measures}, its updates keep their sums for {@link #reportSquares}. */
  DensePasses(TaskRunner runner, List<CpuSlot> slots, boolean measures, WorkArray workArray) {
    this.workArray = workArray;
    this.runner = runner;
    this.partition = new Partition(slots);
    measured = new double[measures ? partition.chunks.length * ParameterSquares.SUMS : 0];
  }

  /** Call this before a pass whenever a tensor has gained or lost its gradient. */
  void selectTasks() {
    partition.selectTasks();
  }

  boolean hasTasks() {
    return partition.tasks() > 0;
  }

  /** Also marks each slot whose gradient is not finite. */
  double squaredNorm() {
    runner.run(partition.tasks(), norm);
    double sum = 0;
    for (Chunk chunk : partition.chunks) {
      double squares = chunk.slot.passes == null ? 0 : chunk.squares;
      if (!Double.isFinite(squares)) {
        chunk.slot.causesSkip = true;
      }
      sum += squares;
    }
    return sum;
  }

  /** Does the dry run of whole-tensor rules, and returns the chunks, which hold its sums. */
  Chunk[] dryRun() {
    backwards = true;
    runner.run(partition.tasks(), dryRun);
    return partition.chunks;
  }

  void update() {
    if (soloTasks == 0) {
      runner.run(partition.tasks(), update);
      return;
    }
    int solo = Math.min(soloTasks, partition.tasks());
    soloTasks -= solo;
    ThreadPool.runAlone(solo, update);
    if (solo < partition.tasks()) {
      runner.run(partition.tasks() - solo, (task, thread) -> update.run(solo + task, thread));
    }
  }

  /** Adds what the update has measured to the counters. */
  void reportSquares(CpuCounters counters) {
    for (int i = 0; i < partition.chunks.length; i++) {
      CpuSlot slot = partition.chunks[i].slot;
      if (slot.passes != null) {
        counters.addSquares(slot.index(), measured, i * ParameterSquares.SUMS);
      }
    }
  }

  private void updateTask(int task, int thread) {
    run(Pass.UPDATE, backwards ? runner.pool().mirrored(task, partition.tasks()) : task, thread);
  }

  private void run(Pass pass, int task, int thread) {
    Workspace work = runner.workspace(thread);
    for (int i = partition.firstChunk(task), end = partition.endChunk(task); i < end; i++) {
      Chunk chunk = partition.chunks[i];
      CpuSlot slot = chunk.slot;
      CompiledPasses passes = slot.passes;
      if (passes == null) {
        continue;
      }
      if (pass == Pass.NORM) {
        requireNonNull(passes.norm()).measure(slot.operands, chunk.start, chunk.count, work);
        chunk.squares = work.squares;
        continue;
      }
      Operands operands = workArray.operands(chunk, thread);
      if (pass == Pass.DRY_RUN) {
        requireNonNull(passes.dryRun()).measure(operands, chunk.start, chunk.count, work);
        chunk.directionSquares = work.squares;
        chunk.weightSquares = work.weightSquares;
        continue;
      }
      if (passes.update().run(operands, chunk.start, chunk.start, chunk.count, work) > 0) {
        slot.nonFinite = true;
      }
      if (measured.length > 0) {
        work.measured[ParameterSquares.GRADIENT] += chunk.squares; // One of the two is 0.
        System.arraycopy(
            work.measured, 0, measured, i * ParameterSquares.SUMS, ParameterSquares.SUMS);
        Arrays.fill(work.measured, 0);
      }
    }
  }
}
