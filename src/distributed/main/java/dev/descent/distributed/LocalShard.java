package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.NormReducer;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Stages;
import dev.descent.Tensor;
import dev.descent.distributed.Sharding.Piece;
import dev.descent.internal.Internals;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.Shard;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * An ordinary optimizer over this worker's pieces of the weights, with the summed gradients that it
 * reads. It has every parameter, if only as an empty piece, so that all counts advance everywhere.
 */
final class LocalShard implements AutoCloseable {
  private final Tensor sums;
  private final List<Parameter> pieces = new ArrayList<>();
  private final Map<String, Shard> shards = new HashMap<>();
  private final Optimizer optimizer;

  LocalShard(OptimizerSpec whole, Sharding sharding, int rank, Collectives collectives) {
    sums = whole.device().allocate(DType.F32, sharding.length(rank));
    try {
      Stages stages = stages(whole.stages(), sharding.workers(), collectives);
      optimizer =
          Internals.build(
              new OptimizerSpec(whole.device(), groups(whole, sharding.pieces(rank)), stages),
              shards);
    } catch (RuntimeException e) {
      sums.close();
      throw e;
    }
  }

  Optimizer optimizer() {
    return optimizer;
  }

  Span sums() {
    return Internals.span(sums);
  }

  long firstElement(int parameter) {
    return Objects.requireNonNull(shards.get(pieces.get(parameter).name())).firstElement();
  }

  /** Makes the coming steps leave all but these parameters alone. */
  void activate(BitSet active) {
    for (int i = 0; i < pieces.size(); i++) {
      Parameter piece = pieces.get(i);
      optimizer.setGradient(piece.name(), active.get(i) ? piece.gradient() : null);
    }
  }

  @Override
  public void close() {
    try (sums) {
      optimizer.close();
    }
  }

  private List<OptimizerSpec.Group> groups(OptimizerSpec whole, List<Piece> owned) {
    Map<Integer, Piece> byParameter = new HashMap<>();
    owned.forEach(piece -> byParameter.put(piece.parameter(), piece));
    List<OptimizerSpec.Group> groups = new ArrayList<>();
    for (OptimizerSpec.Group group : whole.groups()) {
      boolean keepsShape = group.rule().descriptor().needsWholeTensor();
      int first = pieces.size();
      for (Parameter parameter : group.parameters()) {
        Piece piece = byParameter.getOrDefault(pieces.size(), new Piece(pieces.size(), 0, 0, 0));
        pieces.add(slice(parameter, piece, keepsShape));
        shards.put(parameter.name(), new Shard(piece.first(), parameter.weight().size()));
      }
      groups.add(
          new OptimizerSpec.Group(
              group.rule(), group.storage(), pieces.subList(first, pieces.size())));
    }
    return groups;
  }

  private Parameter slice(Parameter parameter, Piece piece, boolean keepsShape) {
    Tensor weight = parameter.weight();
    long[] shape = {piece.size()};
    if (keepsShape) {
      shape = piece.size() == 0 ? new long[] {0, 0} : weight.shape();
    }
    return new Parameter(
        parameter.name(), weight.slice(piece.first(), shape), sums.slice(piece.offset(), shape));
  }

  /**
   * The scale turns the sums into means. The sums need no zeroing, since each step replaces them.
   */
  private static Stages stages(Stages whole, int workers, Collectives collectives) {
    NormReducer callers = whole.normReducer();
    NormReducer reducer =
        (squaredNorm, stream) -> {
          collectives.allReduce(Internals.span(squaredNorm), stream);
          if (callers != null) {
            callers.reduce(squaredNorm, stream);
          }
        };
    return new Stages(
        whole.gradientScale() / workers,
        whole.clipValue(),
        whole.clipNorm(),
        whole.measuresNorm(),
        whole.measuresNorm() ? reducer : null,
        whole.lossScaling(),
        whole.schedule(),
        false,
        whole.averageDecay(),
        whole.storage(),
        whole.seed());
  }
}
