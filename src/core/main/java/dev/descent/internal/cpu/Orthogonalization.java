package dev.descent.internal.cpu;

import static dev.descent.internal.cpu.matrix.NativeFloats.at;

import dev.descent.DType;
import dev.descent.Muon;
import dev.descent.internal.cpu.frame.Operand;
import dev.descent.internal.cpu.matrix.NativeFloats;
import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.MuonMatrix;
import dev.descent.internal.plan.ScratchDemand;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Muon's work array: its direction in fp32, which this orthogonalizes. Mirrors muon.cu. */
final class Orthogonalization implements WorkArray {
  /** NorMuon's {@code rowVariance}. */
  private static final int ROW_VARIANCE = Operand.STATE + 1;

  private record SlotMatrix(CpuSlot slot, MuonMatrix matrix) {}

  /**
   * How a batch uses the working memory: its directions come first, and then the iterations'.
   *
   * @param iterations 1 if all threads share each product, or else one for each thread
   */
  private record Memory(long directionBytes, int iterations, long bytesOfEach) {
    static Memory of(List<ScratchDemand> batch, int threads) {
      List<MuonMatrix> matrices = batch.stream().flatMap(d -> matricesOf(d).stream()).toList();
      long elements = batch.stream().mapToLong(ScratchDemand::size).sum();
      long largest = matrices.stream().mapToLong(MuonMatrix::size).max().orElseThrow();
      int iterations = elements >= 4L * threads * largest ? threads : 1;
      return new Memory(
          NativeFloats.alignedBytes(elements),
          iterations,
          matrices.stream()
              .mapToLong(matrix -> NewtonSchulz.scratchBytes(matrix, threads / iterations))
              .max()
              .orElseThrow());
    }
  }

  private final TaskRunner runner;
  private final SlotMatrix[] parts;
  private final NewtonSchulz[] iterations;
  private final ThreadPool.Job job = this::orthogonalize;

  Orthogonalization(TaskRunner runner, List<CpuSlot> slots, MemorySegment memory) {
    this.runner = runner;
    List<ScratchDemand> demands = slots.stream().map(s -> ScratchDemand.of(s.slot())).toList();
    List<SlotMatrix> all = new ArrayList<>();
    long used = 0;
    for (CpuSlot slot : slots) {
      slot.place(Operand.WORK, new Span(memory, DType.F32).slice(used, slot.slot().size()));
      used += slot.slot().size();
      matricesOf(ScratchDemand.of(slot.slot()))
          .forEach(matrix -> all.add(new SlotMatrix(slot, matrix)));
    }
    parts = all.toArray(SlotMatrix[]::new);
    Memory layout = Memory.of(demands, runner.threads());
    iterations = new NewtonSchulz[layout.iterations];
    ThreadPool shared = iterations.length == 1 ? runner.pool() : null;
    Arrays.setAll(
        iterations,
        i ->
            new NewtonSchulz(
                shared, memory.address() + layout.directionBytes + i * layout.bytesOfEach));
  }

  static long scratchBytes(List<ScratchDemand> batch, int threads) {
    Memory layout = Memory.of(batch, threads);
    return layout.directionBytes + layout.iterations * layout.bytesOfEach;
  }

  @Override
  public void afterDryRun() {
    if (iterations.length == 1) {
      ThreadPool.runAlone(parts.length, job);
    } else {
      runner.run(parts.length, job);
    }
  }

  private static List<MuonMatrix> matricesOf(ScratchDemand demand) {
    return MuonMatrix.of((Muon) demand.rule().rule(), demand.shape());
  }

  private void orthogonalize(int part, int thread) {
    CpuSlot slot = parts[part].slot;
    MuonMatrix matrix = parts[part].matrix;
    if (slot.passes == null) {
      return;
    }
    Muon rule = (Muon) slot.rule();
    long direction = at(slot.operands.offset(Operand.WORK), matrix.firstElement());
    double norm = Math.sqrt(NativeFloats.sumOfSquares(direction, matrix.size()));
    float scale = (float) (1 / Math.max(norm, rule.epsilon()));
    NativeFloats.scale(scale, direction, direction, matrix.size());

    long result = iterations[thread].run(direction, matrix, rule.newtonSchulz());

    double adjustment = rule.rateAdjustment().factor(matrix.rows(), matrix.columns());
    if (rule.norMuon()) {
      long variances = at(slot.operands.offset(ROW_VARIANCE), matrix.firstRow());
      adjustment *= normalizeRows(result, matrix, variances, rule.beta2());
    }
    NativeFloats.scale((float) adjustment, result, direction, matrix.size());
  }

  /**
   * Updates each row's variance, divides the row by its root, and returns the factor that restores
   * the matrix's norm. A variance that would not be finite stays, and makes that factor NaN.
   */
  private static double normalizeRows(long x, MuonMatrix matrix, long variances, double beta) {
    double before = 0;
    double after = 0;
    for (int i = 0; i < matrix.rows(); i++) {
      long row = at(x, (long) i * matrix.columns());
      double squares = NativeFloats.sumOfSquares(row, matrix.columns());
      float variance =
          (float) (beta * NativeFloats.get(variances, i) + (1 - beta) * squares / matrix.columns());
      float factor = Float.NaN;
      if (Float.isFinite(variance)) {
        NativeFloats.set(variances, i, variance < Float.MIN_NORMAL ? 0 : variance);
        factor = (float) (1 / (Math.sqrt(variance) + 1e-8));
      }
      NativeFloats.scale(factor, row, row, matrix.columns());
      before += squares;
      after += squares * factor * factor;
    }
    return after == 0 ? 0 : Math.sqrt(before / after);
  }
}
