package dev.descent.internal.cuda.step;

import dev.descent.Muon;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.Squares;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The launches over the dense tensors: one for each kernel, however many tensors share it. */
final class DensePasses {
  /** Several waves of blocks on any card, and few enough sums for one block to add up. */
  private static final int MOST_NORM_BLOCKS = 4096;

  private static final long CHUNK_SQUARES_BYTES = Squares.SUMS * Double.BYTES;

  private final Tables tables;
  private final Chunks all;
  private final List<Task> previews = new ArrayList<>();
  private final List<Task> normalizations = new ArrayList<>();
  private final List<Task> updates = new ArrayList<>();

  /** The {@code WholeTensor} structs of whole.cu. */
  private final Words wholeTensors = new Words();

  private int wholeCount;

  DensePasses(Tables tables) {
    this.tables = tables;
    List<Slot> slots = tables.plan.slots();
    Map<KernelChoice, List<Integer>> batches = new LinkedHashMap<>();
    for (int i = 0; i < slots.size(); i++) {
      if (!slots.get(i).sparse() && slots.get(i).size() > 0) {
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
      int count = batch.getValue().stream().map(slots::get).mapToInt(Chunks::countOf).sum();
      long ownSquares = measures ? squares + CHUNK_SQUARES_BYTES * first : 0;
      addBatch(batch.getKey(), batch.getValue(), all.range(first, count), ownSquares);
      first += count;
    }
    if (measures) {
      updates.add(sumChunks(order, squares));
    }
  }

  /** Returns how many sums the norm's launch leaves. */
  int normBlocks() {
    return Math.min(all.count(), MOST_NORM_BLOCKS);
  }

  List<Task> norm(long sums) {
    if (all.count() == 0) {
      return List.of();
    }
    Words arguments = all.arguments(tables, sums);
    return List.of(
        Task.of(arguments.launchOf(tables.cuda.kernel("norm", "sum_squares")), normBlocks()));
  }

  /** Returns the launches after which LAMB's ratios are known and Muon's directions normalized. */
  List<Task> previews() {
    List<Task> tasks = new ArrayList<>(previews);
    if (wholeCount > 0) {
      Words arguments = tables.arguments().add(tables.upload(wholeTensors));
      tasks.add(
          Task.of(arguments.launchOf(tables.cuda.kernel("whole", "finish_norms")), wholeCount));
    }
    tasks.addAll(normalizations);
    return tasks;
  }

  List<Task> updates() {
    return updates;
  }

  /** Returns the launch of measure.cu, given the slots in the order of their chunks' sums. */
  private Task sumChunks(List<Integer> order, long squares) {
    List<Slot> slots = tables.plan.slots();
    long[] starts = new long[slots.size()];
    for (int index : order) {
      starts[index] = squares;
      squares += CHUNK_SQUARES_BYTES * Chunks.countOf(slots.get(index));
    }
    Words tensors = new Words();
    for (int i = 0; i < slots.size(); i++) {
      tensors.add(starts[i]).add(starts[i] == 0 ? 0 : Chunks.countOf(slots.get(i)));
    }
    Words arguments = tables.arguments().add(tables.upload(tensors)).add(tables.plan.squares());
    return Task.of(arguments.launchOf(tables.cuda.kernel("measure", "sum_chunks")), slots.size());
  }

  private void addBatch(KernelChoice choice, List<Integer> members, Chunks chunks, long squares) {
    Words plain = chunks.arguments(tables, squares);
    updates.add(Task.of(plain.launchOf(choice.kernel(tables.cuda, "update")), chunks.count()));
    Slot first = tables.plan.slots().get(members.getFirst());
    if (!first.layout().rule().needsWholeTensor()) {
      return;
    }
    long sums = tables.allocate(2L * Double.BYTES * chunks.count());
    Words measuring = chunks.arguments(tables, sums);
    previews.add(
        Task.of(measuring.launchOf(choice.kernel(tables.cuda, "preview")), chunks.count()));
    for (int index : members) {
      sums = addWholeTensor(index, sums);
    }
    if (first.layout().rule().rule() instanceof Muon) {
      normalizations.add(
          Task.of(plain.launchOf(tables.cuda.kernel("whole", "normalize")), chunks.count()));
    }
  }

  /** Returns where the next tensor's sums start. */
  private long addWholeTensor(int index, long sums) {
    Slot slot = tables.plan.slots().get(index);
    int chunks = Chunks.countOf(slot);
    wholeTensors.add(index).add(sums).add(chunks);
    if (slot.layout().rule().rule() instanceof Muon muon) {
      wholeTensors.add(muon.rateAdjustment().factor(slot.shape().get(0), slot.shape().get(1)));
      wholeTensors.add(muon.epsilon());
    } else {
      wholeTensors.zeros(2);
    }
    wholeCount++;
    return sums + 2L * Double.BYTES * chunks;
  }
}
