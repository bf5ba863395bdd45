package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.plan.MatrixStack;
import dev.descent.internal.plan.ScratchDemand;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ToIntFunction;

/** Adafactor's factors for rows and columns, which two launches of adafactor.cu work out. */
final class FactoredMoments implements WorkArray {
  private static final long BAND_ROWS = 256;

  /** From this many terms on, a warp shares a sum. */
  private static final long FEWEST_SHARED = 64;

  /** How the kernels divide one tensor. */
  private record Division(MatrixStack shape, boolean isVector) {
    static Division of(List<Long> shape) {
      return new Division(MatrixStack.of(shape), shape.size() < 2);
    }

    long bands() {
      return Math.ceilDiv(shape.rows(), BAND_ROWS);
    }

    long columnSums() {
      return shape.matrices() * bands() * shape.columns();
    }

    long floats() {
      return shape.allRows() + shape.matrices() + columnSums();
    }

    int rowBlocks() {
      return isVector ? 0 : blocks(shape.allRows() * lanes(shape.columns()));
    }

    int meanBlocks() {
      return isVector ? 0 : blocks(shape.matrices() * lanes(shape.rows()));
    }

    int summingBlocks() {
      return rowBlocks() + blocks(columnSums());
    }

    int finishingBlocks() {
      return meanBlocks() + blocks(shape.matrices() * shape.columns());
    }
  }

  private final Map<Integer, ScratchDemand> slots;

  FactoredMoments(Map<Integer, ScratchDemand> slots) {
    this.slots = slots;
  }

  @Override
  public long scratchBytes() {
    return slots.size() * Structs.FACTORS.byteSize()
        + Float.BYTES
            * slots.values().stream().mapToLong(d -> Division.of(d.shape()).floats()).sum();
  }

  /** The memory holds a {@code Factors} for each slot, and then their floats. */
  @Override
  public Map<Integer, Long> allocate(CudaBackend cuda, Arena arena) {
    MemorySegment memory = cuda.allocate(scratchBytes(), arena);
    Struct table = Struct.array(Structs.FACTORS, slots.size());
    Map<Integer, Long> work = new HashMap<>();
    long next = memory.address() + table.bytes().byteSize();
    for (Map.Entry<Integer, ScratchDemand> slot : slots.entrySet()) {
      Division division = Division.of(slot.getValue().shape());
      MatrixStack shape = division.shape;
      table
          .element(work.size())
          .set("matrices", shape.matrices())
          .set("rows", shape.rows())
          .set("columns", shape.columns())
          .set("bands", division.bands())
          .set("bandRows", BAND_ROWS)
          .set("rowLanes", lanes(shape.columns()))
          .set("rowBlocks", division.rowBlocks())
          .set("meanLanes", lanes(shape.rows()))
          .set("meanBlocks", division.meanBlocks())
          .set("ofRows", next)
          .set("ofMatrices", next + Float.BYTES * shape.allRows())
          .set("ofColumns", next + Float.BYTES * (shape.allRows() + shape.matrices()));
      work.put(slot.getKey(), memory.address() + work.size() * Structs.FACTORS.byteSize());
      next += Float.BYTES * division.floats();
    }
    cuda.upload(table.bytes(), memory.asSlice(0, table.bytes().byteSize()));
    return work;
  }

  @Override
  public List<StreamOp> beforeDryRun(Tables tables) {
    return List.of(
        launch(tables, "sum_squares", Division::summingBlocks),
        launch(tables, "finish_factors", Division::finishingBlocks));
  }

  private StreamOp launch(Tables tables, String kernel, ToIntFunction<Division> blocks) {
    Chunks chunks =
        Chunks.upload(
            tables,
            List.copyOf(slots.keySet()),
            slot -> blocks.applyAsInt(Division.of(slot.shape())));
    return new ChunkLaunch(tables, tables.cuda.kernel("adafactor", kernel), chunks, 0, 0);
  }

  private static long lanes(long terms) {
    return terms < FEWEST_SHARED ? 1 : 32;
  }

  private static int blocks(long threads) {
    return Math.toIntExact(Math.ceilDiv(threads, Tables.THREADS));
  }
}
