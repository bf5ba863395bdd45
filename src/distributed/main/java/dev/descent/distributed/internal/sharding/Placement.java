package dev.descent.distributed.internal.sharding;

import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.distributed.internal.sharding.Partitioner.Item;
import dev.descent.distributed.internal.sharding.Partitioner.Kind;
import dev.descent.internal.optimizer.Shards;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.rules.Rules;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * How one parameter is split, as one worker sees it.
 *
 * @param bounds as {@link Partitioner#split} returns them
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared or changed.
record Placement(Item item, long[] bounds, int rank) {
  /** The summed gradients of each piece start on a multiple of this many elements. */
  private static final int ALIGNMENT = 16;

  /** Splits parameters that join together. */
  static List<Placement> of(OptimizerSpec spec, List<Member> members, double[] loads, int rank) {
    List<RuleSpec> rules = spec.groups().stream().map(group -> Rules.spec(group.rule())).toList();
    List<Item> items = members.stream().map(m -> itemOf(m, rules.get(m.group()), spec)).toList();
    long[][] bounds = Partitioner.split(items, loads);
    return IntStream.range(0, items.size())
        .mapToObj(i -> new Placement(items.get(i), bounds[i], rank))
        .toList();
  }

  /** Returns where the pieces lie in their whole weights, as the local optimizer is told it. */
  static Shards shards(List<Member> members, List<Placement> placements, int workers) {
    Map<String, Shards.PieceRange> ranges = new HashMap<>();
    for (int i = 0; i < members.size(); i++) {
      Placement placement = placements.get(i);
      ranges.put(
          members.get(i).parameter().name(),
          new Shards.PieceRange(placement.first(), members.get(i).parameter().weight().shape()));
    }
    return new Shards(workers, ranges);
  }

  /** Returns the index of this worker's first element, which is 0 for an empty piece. */
  long first() {
    return size() == 0 ? 0 : bounds[rank];
  }

  long size() {
    return bounds[rank + 1] - bounds[rank];
  }

  long paddedSize() {
    return Math.ceilDiv(size(), ALIGNMENT) * ALIGNMENT;
  }

  double loadOf(int worker) {
    return (double) (bounds[worker + 1] - bounds[worker]) * item.kind().stateBytes();
  }

  /** Returns this worker's piece of a parameter, without a gradient. */
  Parameter pieceOf(Parameter whole) {
    long[] shape = {size()};
    if (item.whole()) {
      shape = size() == 0 ? new long[] {0, 0} : whole.weight().shape();
    }
    return new Parameter(whole.name(), whole.weight().slice(first(), shape), null);
  }

  private static Item itemOf(Member member, RuleSpec rule, OptimizerSpec spec) {
    Tensor weight = member.parameter().weight();
    Storage storage = spec.storageOf(member.group(), weight.type(), weight.shape());
    long stateBytes =
        new Layout(rule, weight.type(), storage, spec.stages().averages())
            .buffers(Layout.BLOCK).stream()
                .mapToLong(buffer -> buffer.size() * buffer.type().bytes())
                .sum();
    return new Item(weight.size(), new Kind(stateBytes, weight.type()), rule.needsWholeTensor());
  }
}
