package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.rules.Rules;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * Which worker owns which elements. Each has at most one piece of a parameter.
 *
 * <p>Tensors that must stay whole go out first, the largest to the worker with the least state.
 * Each kind of the others is then laid end to end and cut on compact blocks' boundaries, so that
 * the workers' state comes out level, and with it their traffic.
 */
final class Sharding {
  /** Pieces start on multiples of this many elements in a shard, which allows wide loads. */
  static final int ALIGNMENT = 16;

  /**
   * Elements of one parameter.
   *
   * @param first the index of the first one in the whole tensor
   * @param offset where they lie in their owner's shard of the gradients
   */
  record Piece(int parameter, long first, long size, long offset) {}

  /** What a block of elements costs to hold and to send. */
  record Kind(long stateBytes, DType type) {}

  /** A parameter, as far as it matters here. */
  record Item(int parameter, long size, Kind kind, boolean whole) {
    double load() {
      return (double) size * kind.stateBytes();
    }
  }

  private final List<List<Piece>> pieces = new ArrayList<>();
  private final long[] lengths;

  Sharding(List<Item> items, int workers) {
    lengths = new long[workers];
    IntStream.range(0, workers).forEach(_ -> pieces.add(new ArrayList<>()));
    double[] loads = dealWhole(items.stream().filter(Item::whole).toList());
    Map<Kind, List<Item>> kinds = new LinkedHashMap<>();
    double divisible = 0;
    for (Item item : items) {
      if (!item.whole()) {
        kinds.computeIfAbsent(item.kind(), _ -> new ArrayList<>()).add(item);
        divisible += item.load();
      }
    }
    double[] levelling = room(loads, divisible);
    double[] even = room(new double[workers], 1);
    kinds.forEach((kind, alike) -> cut(alike, kind.stateBytes() == 0 ? even : levelling));
  }

  static Sharding of(OptimizerSpec spec, int workers) {
    List<Item> items = new ArrayList<>();
    for (OptimizerSpec.Group group : spec.groups()) {
      RuleSpec rule = Rules.spec(group.rule());
      for (Parameter parameter : group.parameters()) {
        Tensor weight = parameter.weight();
        long stateBytes =
            new Layout(
                    rule,
                    weight.type(),
                    group.storage().forSize(weight.size()),
                    spec.stages().averages())
                .buffers(Layout.BLOCK).stream()
                    .mapToLong(buffer -> buffer.size() * buffer.type().bytes())
                    .sum();
        Kind kind = new Kind(stateBytes, weight.type());
        items.add(new Item(items.size(), weight.size(), kind, rule.needsWholeTensor()));
      }
    }
    return new Sharding(items, workers);
  }

  static long aligned(long size) {
    return Math.ceilDiv(size, ALIGNMENT) * ALIGNMENT;
  }

  int workers() {
    return lengths.length;
  }

  /** Returns a worker's pieces in the order of their offsets. None is empty. */
  List<Piece> pieces(int rank) {
    return pieces.get(rank);
  }

  /** Returns the elements in a worker's shard, padding included. */
  long length(int rank) {
    return lengths[rank];
  }

  long longest() {
    return Arrays.stream(lengths).max().orElseThrow();
  }

  private double[] dealWhole(List<Item> items) {
    double[] loads = new double[workers()];
    for (Item item : items.stream().sorted(Comparator.comparingDouble(i -> -i.load())).toList()) {
      int lightest = 0;
      for (int rank = 1; rank < loads.length; rank++) {
        lightest = loads[rank] < loads[lightest] ? rank : lightest;
      }
      loads[lightest] += item.load();
      give(lightest, item, 0, item.size());
    }
    return loads;
  }

  /** Pours an amount over the loads as water, and returns how much each worker takes. */
  private static double[] room(double[] loads, double amount) {
    double[] sorted = Arrays.stream(loads).sorted().toArray();
    double filled = amount + sorted[0];
    int under = 1;
    while (under < sorted.length && filled / under > sorted[under]) {
      filled += sorted[under++];
    }
    double level = filled / under;
    return Arrays.stream(loads).map(load -> Math.max(0, level - load)).toArray();
  }

  private void cut(List<Item> items, double[] shares) {
    long total = items.stream().mapToLong(Item::size).sum();
    double[] reach = shares.clone();
    for (int i = 1; i < reach.length; i++) {
      reach[i] += reach[i - 1];
    }
    int last = workers() - 1;
    int rank = 0;
    long base = 0;
    for (Item item : items) {
      long first = 0;
      while (first < item.size()) {
        long cut = rank == last ? total : Math.round(total * (reach[rank] / reach[last]));
        long block = Math.ceilDiv(cut - base, Layout.BLOCK) * Layout.BLOCK;
        long end = Math.clamp(block, first, item.size());
        give(rank, item, first, end - first);
        first = end;
        rank += end < item.size() ? 1 : 0;
      }
      base += item.size();
    }
  }

  private void give(int rank, Item item, long first, long size) {
    if (size > 0) {
      pieces.get(rank).add(new Piece(item.parameter(), first, size, lengths[rank]));
      lengths[rank] += aligned(size);
    }
  }
}
