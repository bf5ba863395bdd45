package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.CudaKernel;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.plan.ParameterSquares;
import dev.descent.internal.plan.Slot;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The launches over the dense tensors: one for each kernel, however many tensors share it. */
final class DensePasses {
  /** Several waves of blocks on any GPU, and few enough sums for one block to add up. */
  private static final int MOST_NORM_BLOCKS = 4096;

  private static final long CHUNK_SQUARES_BYTES = ParameterSquares.SUMS * Double.BYTES;

  /** A dry run leaves two sums for each chunk: of the direction and of the weights. */
  private static final long DRY_RUN_BYTES = 2L * Double.BYTES;

  private final Tables tables;
  private final Chunks all;
  private final List<StreamOp> dryRuns = new ArrayList<>();

  private final List<StreamOp> updates = new ArrayList<>();

  /** The {@code WholeTensor} structs of each family. */
  private final Map<String, List<Struct>> wholeTensors = new LinkedHashMap<>();

  DensePasses(Tables tables) {
    this.tables = tables;
    List<Slot> slots = tables.plan.slots();
    Map<KernelChoice, List<Integer>> batches = new LinkedHashMap<>();
    for (int i = 0; i < slots.size(); i++) {
      Slot slot = slots.get(i);
      if (!slot.sparse() && slot.size() > 0 && !slot.layout().rule().isRowWise()) {
        KernelChoice choice = KernelChoice.of(slots.get(i).layout());
        batches.computeIfAbsent(choice, _ -> new ArrayList<>()).add(i);
      }
    }
    List<Integer> order = batches.values().stream().flatMap(List::stream).toList();
    all = Chunks.upload(tables, order);
    int first = 0;
    boolean measures = tables.plan.stages().measuresParameters() && !slots.isEmpty();
    long squares = measures ? tables.allocate(CHUNK_SQUARES_BYTES * all.count()) : 0;
    for (Map.Entry<KernelChoice, List<Integer>> batch : batches.entrySet()) {
      int end = first + batch.getValue().size();
      long ownSquares = measures ? squares + CHUNK_SQUARES_BYTES * all.start(first) : 0;
      addBatch(batch.getKey(), batch.getValue(), all.range(first, end), ownSquares);
      first = end;
    }
    if (measures) {
      updates.add(sumChunks(order, squares));
    }
  }

  /** Returns how many sums the norm's launch leaves. */
  int normBlocks() {
    return Math.min(all.count(), MOST_NORM_BLOCKS);
  }

  List<StreamOp> norm(long sums) {
    if (all.count() == 0) {
      return List.of();
    }
    Struct arguments = all.arguments(tables, sums);
    return List.of(StreamOp.of(tables.cuda.kernel("norm", "sum_squares"), arguments, normBlocks()));
  }

  /** Returns the dry runs of the whole-tensor rules, after which each tensor's factor is known. */
  List<StreamOp> dryRuns() {
    List<StreamOp> ops = new ArrayList<>(dryRuns);
    wholeTensors.forEach(
        (family, tensors) -> {
          Struct arguments =
              tables.arguments(Structs.WHOLE_ARGS).set("tensors", tables.upload(tensors));
          ops.add(
              StreamOp.of(tables.cuda.kernel(family, "finish_norms"), arguments, tensors.size()));
        });
    return ops;
  }

  List<StreamOp> updates() {
    return updates;
  }

  /** Returns the launch of measure.cu, given the slots in the order of their chunks' sums. */
  private StreamOp sumChunks(List<Integer> order, long squares) {
    List<Slot> slots = tables.plan.slots();
    long[] starts = new long[slots.size()];
    for (int index : order) {
      starts[index] = squares;
      squares += CHUNK_SQUARES_BYTES * Chunks.countOf(slots.get(index));
    }
    Struct tensors = Struct.array(Structs.MEASURED_TENSOR, slots.size());
    for (int i = 0; i < slots.size(); i++) {
      int count = starts[i] == 0 ? 0 : Chunks.countOf(slots.get(i));
      tensors.element(i).set("ofChunks", starts[i]).set("chunkCount", count);
    }
    Struct arguments =
        tables
            .arguments(Structs.MEASURE_ARGS)
            .set("tensors", tables.upload(tensors))
            .set("squares", tables.plan.squares());
    return StreamOp.flagged(
        tables.cuda.kernel("measure", "sum_chunks"),
        arguments,
        slots.size(),
        "continuesStep",
        part -> !part.begins());
  }

  private void addBatch(KernelChoice choice, List<Integer> members, Chunks chunks, long squares) {
    CudaKernel update = choice.kernel(tables.cuda, "update");
    updates.add(new ChunkLaunch(tables, update, chunks, squares, CHUNK_SQUARES_BYTES));
    Slot first = tables.plan.slots().get(members.getFirst());
    if (!first.layout().rule().needsWholeTensor()) {
      return;
    }
    long sums = tables.allocate(DRY_RUN_BYTES * chunks.count());
    CudaKernel dryRun = choice.kernel(tables.cuda, "dry_run");
    dryRuns.add(new ChunkLaunch(tables, dryRun, chunks, sums, DRY_RUN_BYTES));
    List<Struct> tensors = wholeTensors.computeIfAbsent(choice.family(), _ -> new ArrayList<>());
    for (int index : members) {
      int count = Chunks.countOf(tables.plan.slots().get(index));
      tensors.add(
          Struct.of(Structs.WHOLE_TENSOR)
              .set("slot", index)
              .set("sums", sums)
              .set("chunkCount", count));
      sums += DRY_RUN_BYTES * count;
    }
  }
}
