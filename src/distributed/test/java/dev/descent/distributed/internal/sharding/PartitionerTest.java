package dev.descent.distributed.internal.sharding;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.DType;
import dev.descent.distributed.internal.sharding.Partitioner.Item;
import dev.descent.distributed.internal.sharding.Partitioner.Kind;
import dev.descent.internal.plan.Layout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import net.jqwik.api.Example;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import net.jqwik.api.constraints.LongRange;
import net.jqwik.api.constraints.Size;

class PartitionerTest {
  private static final Kind ADAM = new Kind(256, DType.F32);
  private static final Kind MUON = new Kind(128, DType.F32);
  private static final List<Kind> KINDS = List.of(ADAM, MUON, new Kind(0, DType.BF16));

  @Property(tries = 300, seed = "9")
  void piecesCoverEachTensorOnceAndStartOnBlocks(
      @ForAll @Size(min = 1, max = 20) List<@LongRange(max = 1L << 34) Long> sizes,
      @ForAll @IntRange(min = 1, max = 70) int workers) {
    List<Item> items = new ArrayList<>();
    for (long size : sizes) {
      items.add(new Item(size, KINDS.get(items.size() % 3), size % 6 == 1 && items.size() % 3 < 2));
    }
    long[][] bounds = Partitioner.split(items, new double[workers]);
    for (int i = 0; i < items.size(); i++) {
      Item item = items.get(i);
      assertThat(bounds[i]).isSorted().startsWith(0).endsWith(item.size());
      assertThat(Arrays.stream(bounds[i]).filter(bound -> bound != item.size()))
          .allMatch(bound -> item.whole() ? bound == 0 : bound % Layout.BLOCK == 0);
    }
  }

  @Example
  void divisibleTensorsMakeUpForWholeOnesAndForEarlierLoads() {
    List<Item> items = new ArrayList<>();
    items.add(new Item(50_257 * 768, ADAM, false));
    items.addAll(Collections.nCopies(5, new Item(3072 * 3072, MUON, true)));
    items.addAll(Collections.nCopies(99, new Item(771, ADAM, false)));
    for (int workers : new int[] {2, 3, 8}) {
      double[] earlier = new double[workers];
      earlier[1] = 1e8;
      long[][] bounds = Partitioner.split(items, earlier);
      double share = (items.stream().mapToDouble(Item::load).sum() + earlier[1]) / workers;
      for (int rank = 0; rank < workers; rank++) {
        double load = earlier[rank] + load(items, bounds, rank);
        assertThat(load / share).isBetween(0.999, 1.001);
      }
    }
  }

  @Example
  void everyWorkerOwnsItsShareOfAFewLayers() {
    List<Item> layers = Collections.nCopies(100, new Item(Partitioner.STRIPE_SHARE, ADAM, false));
    long[][] bounds = Partitioner.split(layers, new double[4]);
    for (int rank = 0; rank < 4; rank++) {
      assertThat(load(layers.subList(0, 8), bounds, rank)).isEqualTo(2 * layers.getFirst().load());
    }
  }

  private static double load(List<Item> items, long[][] bounds, int rank) {
    return IntStream.range(0, items.size())
        .mapToDouble(
            i ->
                (double) (bounds[i][rank + 1] - bounds[i][rank]) * items.get(i).kind().stateBytes())
        .sum();
  }
}
