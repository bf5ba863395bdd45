package dev.descent.internal.cuda.step;

import dev.descent.Muon;
import dev.descent.internal.cuda.Cublas;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.plan.MuonMatrix;
import dev.descent.internal.plan.ScratchDemand;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ObjIntConsumer;

/**
 * Muon's work array: its direction in 16 bits. Matrices of one shape are gathered into a batch,
 * orthogonalized, and put back, by the kernels of muon.cu around {@link NewtonSchulz}.
 */
final class Orthogonalization implements WorkArray {
  /** Enough elements to fill a GPU. Batches share their working memory, which this bounds. */
  private static final long BATCH = 1 << 26;

  /** What the matrices of a batch have in common. The matrix's first row is 0. */
  private record BatchKey(
      MuonMatrix shape, Muon.NewtonSchulz settings, double adjustment, boolean norMuon) {}

  private record SlotMatrix(int slot, long firstRow) {}

  private record Batch(BatchKey key, List<SlotMatrix> members) {
    int count() {
      return members.size();
    }

    long sumBytes() {
      return aligned(Double.BYTES * (key.shape.rows() + 1L) * count());
    }

    long bytes() {
      return sumBytes() + NewtonSchulz.scratchBytes(key.shape, count());
    }
  }

  private final Map<Integer, ScratchDemand> slots;
  private final List<Batch> batches = new ArrayList<>();

  /** cuBLAS's workspace, then the memory that the batches share, then the directions. */
  private MemorySegment memory = MemorySegment.NULL;

  Orthogonalization(Map<Integer, ScratchDemand> slots) {
    this.slots = slots;
    Map<BatchKey, List<SlotMatrix>> byKey = new LinkedHashMap<>();
    slots.forEach(
        (slot, demand) -> {
          Muon rule = (Muon) demand.rule().rule();
          for (MuonMatrix matrix : MuonMatrix.of(rule, demand.shape())) {
            MuonMatrix shape = new MuonMatrix(0, matrix.rows(), matrix.columns());
            double adjustment = rule.rateAdjustment().factor(shape.rows(), shape.columns());
            byKey
                .computeIfAbsent(
                    new BatchKey(shape, rule.newtonSchulz(), adjustment, rule.norMuon()),
                    _ -> new ArrayList<>())
                .add(new SlotMatrix(slot, matrix.firstRow()));
          }
        });
    byKey.forEach(
        (key, members) -> {
          int most = (int) Math.max(1, BATCH / key.shape.size());
          for (int first = 0; first < members.size(); first += most) {
            batches.add(
                new Batch(key, members.subList(first, Math.min(members.size(), first + most))));
          }
        });
  }

  /** Rounds up to the alignment that cuBLAS's fastest kernels ask for. */
  static long aligned(long bytes) {
    return (bytes + 255) & -256;
  }

  @Override
  public long scratchBytes() {
    return sharedBytes()
        + slots.values().stream().mapToLong(Orthogonalization::directionBytes).sum();
  }

  @Override
  public Map<Integer, Long> allocate(CudaBackend cuda, Arena arena) {
    memory = cuda.allocate(scratchBytes(), arena);
    Map<Integer, Long> work = new HashMap<>();
    long next = memory.address() + sharedBytes();
    for (Map.Entry<Integer, ScratchDemand> slot : slots.entrySet()) {
      work.put(slot.getKey(), next);
      next += directionBytes(slot.getValue());
    }
    return work;
  }

  @Override
  public List<StreamOp> afterDryRun(Tables tables) {
    Cublas cublas = tables.cuda.cublas().withWorkspace(memory.asSlice(0, workspaceBytes()));
    return batches.stream().map(batch -> opOf(tables, cublas, batch)).toList();
  }

  /**
   * A partial step runs a batch whole or not at all. cuBLAS chooses its kernels by the batch's
   * size, so a smaller batch could give other bits.
   */
  private StreamOp opOf(Tables tables, Cublas cublas, Batch batch) {
    List<StreamOp> ops = new ArrayList<>();
    MuonMatrix shape = batch.key.shape;
    long sums = memory.address() + workspaceBytes();
    NewtonSchulz iteration =
        new NewtonSchulz(tables.cuda, cublas, shape, batch.count(), sums + batch.sumBytes(), ops);
    List<Struct> matrices =
        batch.members.stream()
            .map(
                m -> Struct.of(Structs.MUON_MATRIX).set("slot", m.slot).set("firstRow", m.firstRow))
            .toList();
    Struct arguments =
        tables
            .arguments(Structs.MUON_ARGS)
            .set("matrices", tables.upload(matrices))
            .set("count", batch.count())
            .set("rows", shape.rows())
            .set("columns", shape.columns())
            .set("x", iteration.x())
            .set("ofMatrices", sums)
            .set("ofRows", sums + (long) Double.BYTES * batch.count())
            .set("adjustment", batch.key.adjustment);
    ObjIntConsumer<String> launch =
        (kernel, blocksOfEach) ->
            ops.add(
                StreamOp.of(
                    tables.cuda.kernel("muon", kernel), arguments, blocksOfEach * batch.count()));
    int rowBlocks = Math.ceilDiv(shape.rows(), Tables.THREADS / 32);
    int chunks = Math.ceilDiv(shape.size(), Chunks.ELEMENTS);
    launch.accept("sum_direction_rows", rowBlocks);
    launch.accept("invert_norms", 1);
    launch.accept("gather", chunks);
    iteration.addSteps(batch.key.settings);
    arguments.set("x", iteration.x());
    if (batch.key.norMuon) {
      launch.accept("sum_result_rows", rowBlocks);
      launch.accept("normalize_rows", 1);
    }
    launch.accept("scatter", chunks);
    BitSet members = new BitSet();
    batch.members.forEach(member -> members.set(member.slot));
    return StreamOp.forSlots(members, ops);
  }

  private long workspaceBytes() {
    long largest =
        batches.stream().mapToLong(b -> (long) b.key.shape.size() * b.count()).max().orElseThrow();
    return aligned(Cublas.workspaceBytes(largest));
  }

  private long sharedBytes() {
    return workspaceBytes() + batches.stream().mapToLong(Batch::bytes).max().orElseThrow();
  }

  /** Each direction starts on a 16-byte boundary, as a wide load needs. */
  private static long directionBytes(ScratchDemand demand) {
    return (Short.BYTES * demand.size() + 15) & -16;
  }
}
