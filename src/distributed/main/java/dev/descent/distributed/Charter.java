package dev.descent.distributed;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Stages;
import dev.descent.internal.Internals;
import dev.descent.internal.optimizer.Bindings;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What is to be built, once every worker has checked it and found that the others want the same.
 */
record Charter(OptimizerSpec spec, Bindings tensors, long bucketBytes) {
  private static final long CPU_BUCKET = 2 << 20;
  private static final long CUDA_BUCKET = 16 << 20;
  private static final long MIN_BUCKET = 256;
  private static final long MAX_BUCKET = 1 << 30;
  private static final String SEPARATOR = "\0";

  static Charter agree(RollCall rollCall, Optimizer.Builder builder, @Nullable Long bucketBytes) {
    Charter own = rollCall.make("shard", () -> of(builder.spec(), bucketBytes), _ -> {});
    List<byte[]> all =
        rollCall.ask("shard", () -> String.join(SEPARATOR, own.clauses()).getBytes(UTF_8));
    for (int rank = 1; rank < all.size(); rank++) {
      if (!Arrays.equals(all.getFirst(), all.get(rank))) {
        String[] first = new String(all.getFirst(), UTF_8).split(SEPARATOR, -1);
        String[] other = new String(all.get(rank), UTF_8).split(SEPARATOR, -1);
        int at = Arrays.mismatch(first, other);
        throw new IllegalArgumentException(
            "All workers must build the same optimizer, but where worker 0 has %s, worker %d has %s"
                .formatted(first[at], rank, other[at]));
      }
    }
    return own;
  }

  static IllegalArgumentException refuseSparse(String name) {
    return new IllegalArgumentException(
        "Parameter '%s': sparse rows cannot be sharded; give it a dense gradient".formatted(name));
  }

  static Charter of(OptimizerSpec spec, @Nullable Long wanted) {
    for (Parameter parameter : spec.parameters()) {
      if (parameter.rows() != null) {
        throw refuseSparse(parameter.name());
      }
      if (!parameter.state().isEmpty()) {
        throw new IllegalArgumentException(
            "Parameter '%s': state in the caller's memory cannot be sharded"
                .formatted(parameter.name()));
      }
    }
    long bucket = wanted != null ? wanted : spec.device().isCuda() ? CUDA_BUCKET : CPU_BUCKET;
    if (bucket < MIN_BUCKET || bucket > MAX_BUCKET) {
      throw new IllegalArgumentException(
          "bucketBytes is %d; it must be from %d to %d".formatted(bucket, MIN_BUCKET, MAX_BUCKET));
    }
    return new Charter(spec, Internals.bind(spec), bucket - bucket % MIN_BUCKET);
  }

  /** Returns all that must be equal on every worker, as phrases. No list begins another. */
  private List<String> clauses() {
    List<String> clauses = new ArrayList<>();
    clauses.add(spec.device().isCuda() ? "a CUDA device" : "the CPU");
    clauses.add("bucketBytes " + bucketBytes);
    for (OptimizerSpec.Group group : spec.groups()) {
      clauses.add("the rule " + group.rule());
      for (Parameter parameter : group.parameters()) {
        clauses.add(
            "parameter '%s' (%s%s, %s storage)"
                .formatted(
                    parameter.name(),
                    parameter.weight().type(),
                    Arrays.toString(parameter.weight().shape()),
                    group.storage().forSize(parameter.weight().size())));
      }
    }
    clauses.add("no more parameters");
    Stages stages = spec.stages();
    clauses.add("gradientScale " + stages.gradientScale());
    clauses.add("clipValue " + stages.clipValue());
    clauses.add("clipNorm " + stages.clipNorm());
    clauses.add(stages.lossScaling().toString());
    clauses.add("measureNorm " + stages.measuresNorm());
    clauses.add(stages.normReducer() == null ? "no reduceNorm" : "reduceNorm");
    clauses.add(stages.schedule().toString());
    clauses.add(stages.averages() ? "averageWeights " + stages.averageDecay() : "no average");
    clauses.add("seed " + stages.seed());
    return clauses;
  }
}
