package dev.descent.distributed.internal.sharding;

import dev.descent.DType;
import dev.descent.internal.plan.Layout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * Decides which worker owns which elements. Each has at most one piece of a parameter.
 *
 * <p>Tensors that must stay whole go out first, the largest to the worker with the least state. The
 * others then level the workers' state. They are taken in stripes of a few neighbours, and every
 * worker gets a part of each stripe. So whichever layers backward has finished, all workers have
 * about as much to receive.
 */
final class Partitioner {
  /** A stripe ends with the tensor that brings it to this many elements for each worker. */
  static final long STRIPE_SHARE = 1 << 18;

  /** What a block of elements costs to hold and to send. */
  record Kind(long stateBytes, DType type) {}

  /** A parameter, as far as it matters here. */
  record Item(long size, Kind kind, boolean whole) {
    double load() {
      return (double) size * kind.stateBytes();
    }
  }

  private final List<Item> items;
  private final int workers;
  private final long[][] bounds;

  private Partitioner(List<Item> items, int workers) {
    this.items = items;
    this.workers = workers;
    bounds = new long[items.size()][workers + 1];
  }

  /**
   * Returns each item's bounds: worker r owns its elements from {@code bounds[r]} up to {@code
   * bounds[r + 1]}. A piece starts on a compact block's boundary.
   *
   * @param earlierLoads the {@link Item#load} that each worker has already
   */
  static long[][] split(List<Item> items, double[] earlierLoads) {
    Partitioner partitioner = new Partitioner(items, earlierLoads.length);
    double[] loads = earlierLoads.clone();
    partitioner.assignWhole(loads);
    Map<Kind, List<Integer>> kinds = new LinkedHashMap<>();
    double divisible = 0;
    for (int i = 0; i < items.size(); i++) {
      if (!items.get(i).whole()) {
        kinds.computeIfAbsent(items.get(i).kind(), _ -> new ArrayList<>()).add(i);
        divisible += items.get(i).load();
      }
    }
    double[] levelling = waterFill(loads, divisible);
    double[] even = waterFill(new double[loads.length], 1);
    kinds.forEach(
        (kind, alike) -> partitioner.cut(alike, kind.stateBytes() == 0 ? even : levelling));
    return partitioner.bounds;
  }

  private void assignWhole(double[] loads) {
    List<Integer> largestFirst =
        IntStream.range(0, items.size())
            .filter(i -> items.get(i).whole())
            .boxed()
            .sorted(Comparator.comparingDouble(i -> -items.get(i).load()))
            .toList();
    for (int i : largestFirst) {
      int lightest = 0;
      for (int rank = 1; rank < workers; rank++) {
        lightest = loads[rank] < loads[lightest] ? rank : lightest;
      }
      loads[lightest] += items.get(i).load();
      Arrays.fill(bounds[i], lightest + 1, workers + 1, items.get(i).size());
    }
  }

  /** Returns each worker's part of an amount that always goes to those with the least load. */
  private static double[] waterFill(double[] loads, double amount) {
    double[] sorted = Arrays.stream(loads).sorted().toArray();
    double filled = amount + sorted[0];
    int under = 1;
    while (under < sorted.length && filled / under > sorted[under]) {
      filled += sorted[under++];
    }
    double level = filled / under;
    return Arrays.stream(loads).map(load -> Math.max(0, level - load)).toArray();
  }

  private void cut(List<Integer> alike, double[] shares) {
    double[] cumulative = shares.clone();
    for (int rank = 1; rank < workers; rank++) {
      cumulative[rank] += cumulative[rank - 1];
    }
    int start = 0;
    long total = 0;
    for (int end = 1; end <= alike.size(); end++) {
      total += items.get(alike.get(end - 1)).size();
      if (total >= workers * STRIPE_SHARE || end == alike.size()) {
        cutStripe(alike.subList(start, end), total, cumulative);
        start = end;
        total = 0;
      }
    }
  }

  private void cutStripe(List<Integer> stripe, long total, double[] cumulativeShares) {
    long base = 0;
    for (int i : stripe) {
      long size = items.get(i).size();
      for (int rank = 1; rank < workers; rank++) {
        long cut = Math.round(total * (cumulativeShares[rank - 1] / cumulativeShares[workers - 1]));
        bounds[i][rank] =
            Math.clamp(Math.ceilDiv(cut - base, Layout.BLOCK) * Layout.BLOCK, 0, size);
      }
      bounds[i][workers] = size;
      base += size;
    }
  }
}
