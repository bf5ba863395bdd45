package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.NormReducer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Stages;
import dev.descent.Tensor;
import dev.descent.distributed.Sharding.Piece;
import dev.descent.internal.Internals;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.FusedOptimizer;
import dev.descent.internal.optimizer.Shards;
import dev.descent.internal.settings.Records;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * An ordinary optimizer over this worker's pieces of the weights, with the summed gradients that it
 * reads. It has every parameter, if only as an empty piece, so that all counts advance everywhere.
 */
final class LocalShard implements AutoCloseable {
  /** A description of the optimizer over the pieces. */
  private record Description(OptimizerSpec spec, Shards shards) {}

  private final Tensor sums;
  private final Collectives collectives;
  private final @Nullable NormReducer callersReducer;
  private final List<Parameter> pieces;
  private final Shards shards;
  private final boolean measuresParameters;
  private final FusedOptimizer optimizer;

  LocalShard(OptimizerSpec whole, Sharding sharding, int rank, Collectives collectives) {
    this.collectives = collectives;
    measuresParameters = whole.stages().measuresParameters();
    callersReducer = whole.stages().normReducer();
    sums = whole.device().allocate(DType.F32, sharding.length(rank));
    try {
      Description local = describe(whole, sharding, rank, sums, this::reduceNorm);
      pieces = local.spec().parameters();
      shards = local.shards();
      optimizer = Internals.build(local.spec(), shards);
    } catch (RuntimeException e) {
      sums.close();
      throw e;
    }
  }

  static long plannedBytes(OptimizerSpec whole, Sharding sharding, int rank) {
    Description local = describe(whole, sharding, rank, null, (_, _) -> {});
    return Internals.stateBytes(local.spec(), local.shards()) + sharding.length(rank) * Float.BYTES;
  }

  FusedOptimizer optimizer() {
    return optimizer;
  }

  Span sums() {
    return Internals.span(sums);
  }

  long firstElement(int parameter) {
    return Objects.requireNonNull(shards.ranges().get(pieces.get(parameter).name())).firstElement();
  }

  /** Makes the coming steps leave all but these parameters alone. */
  void activate(BitSet active) {
    for (int i = 0; i < pieces.size(); i++) {
      Parameter piece = pieces.get(i);
      optimizer.setGradient(piece.name(), active.get(i) ? piece.gradient() : null);
    }
  }

  /** Turns what a step has measured of the pieces into sums over the whole parameters. */
  void reduceParameterSquares(long stream) {
    if (measuresParameters) {
      collectives.allReduce(Internals.span(optimizer.parameterSquares()), stream);
    }
  }

  @Override
  public void close() {
    try (sums) {
      optimizer.close();
    }
  }

  private void reduceNorm(Tensor squaredNorm, long stream) {
    Span norm = Internals.span(squaredNorm);
    collectives.allReduce(norm, stream);
    // On CUDA the host cannot know whether the step will be skipped.
    if (squaredNorm.device().isCuda() || !Double.isFinite(norm.get(0))) {
      collectives.allReduce(Internals.span(optimizer.skipCauseFlags()), stream);
    }
    if (callersReducer != null) {
      callersReducer.reduce(squaredNorm, stream);
    }
  }

  private static Description describe(
      OptimizerSpec whole,
      Sharding sharding,
      int rank,
      @Nullable Tensor sums,
      NormReducer reducer) {
    Map<Integer, Piece> owned = new HashMap<>();
    sharding.pieces(rank).forEach(piece -> owned.put(piece.parameter(), piece));
    Map<String, Shards.Range> ranges = new HashMap<>();
    List<OptimizerSpec.Group> groups = new ArrayList<>();
    for (OptimizerSpec.Group group : whole.groups()) {
      boolean keepsShape = group.rule().descriptor().needsWholeTensor();
      List<Parameter> pieces = new ArrayList<>();
      for (Parameter parameter : group.parameters()) {
        Piece piece = owned.getOrDefault(ranges.size(), new Piece(ranges.size(), 0, 0, 0));
        pieces.add(slice(parameter, piece, keepsShape, sums));
        ranges.put(parameter.name(), new Shards.Range(piece.first(), parameter.weight().size()));
      }
      groups.add(new OptimizerSpec.Group(group.rule(), group.storage(), pieces));
    }
    // The sums need no zeroing, since each step replaces them.
    Stages stages = Records.with(whole.stages(), "zeroesGradients", false);
    if (stages.measuresNorm()) {
      stages = stages.with(builder -> builder.reduceNorm(reducer));
    }
    return new Description(
        new OptimizerSpec(whole.device(), groups, stages), new Shards(sharding.workers(), ranges));
  }

  private static Parameter slice(
      Parameter parameter, Piece piece, boolean keepsShape, @Nullable Tensor sums) {
    Tensor weight = parameter.weight();
    long[] shape = {piece.size()};
    if (keepsShape) {
      shape = piece.size() == 0 ? new long[] {0, 0} : weight.shape();
    }
    return new Parameter(
        parameter.name(),
        weight.slice(piece.first(), shape),
        sums == null ? null : sums.slice(piece.offset(), shape));
  }
}
