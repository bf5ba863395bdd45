package dev.descent.distributed.internal.sharding;

import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Stages;
import dev.descent.Tensor;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.internal.Internals;
import dev.descent.internal.settings.Require;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * What a sharded optimizer is built with, and the checks that all workers have the same.
 *
 * @param spec the groups and the stages, without any parameter
 */
public record ShardingConfig(OptimizerSpec spec, long bucketBytes) {
  private static final long CPU_BUCKET = 2 << 20;
  private static final long CUDA_BUCKET = 8 << 20;
  private static final long MIN_BUCKET = 256;
  private static final long MAX_BUCKET = 1 << 30;

  /** Checks a description and its parameters. */
  public static ShardingConfig of(OptimizerSpec spec, @Nullable Long bucketBytes) {
    long bucket =
        Objects.requireNonNullElse(bucketBytes, spec.device().isCuda() ? CUDA_BUCKET : CPU_BUCKET);
    if (bucket < MIN_BUCKET || bucket > MAX_BUCKET) {
      throw new IllegalArgumentException(
          "bucketBytes is %d; it must be from %d to %d".formatted(bucket, MIN_BUCKET, MAX_BUCKET));
    }
    ShardingConfig config =
        new ShardingConfig(Member.describe(spec, List.of()), bucket - bucket % MIN_BUCKET);
    config.check(Member.of(spec));
    return config;
  }

  public static IllegalArgumentException refuseSparse(String name) {
    return new IllegalArgumentException(
        "Parameter '%s': sparse rows cannot be sharded; give it a dense gradient".formatted(name));
  }

  /** Throws, on every worker, unless all give the same phrases. Collective. */
  public static void requireSame(
      ControlChannel control, String call, Supplier<List<String>> phrases) {
    List<byte[]> all = control.gather(call, () -> Frames.joinText(phrases.get()));
    for (int rank = 1; rank < all.size(); rank++) {
      if (!Arrays.equals(all.getFirst(), all.get(rank))) {
        List<String> first = Frames.splitText(all.getFirst());
        List<String> other = Frames.splitText(all.get(rank));
        int at = Arrays.mismatch(first.toArray(), other.toArray());
        throw new IllegalArgumentException(
            "All workers must build the same optimizer, but where worker 0 has %s, worker %d has %s"
                .formatted(phrase(first, at), rank, phrase(other, at)));
      }
    }
  }

  /** Throws unless these parameters can be sharded. */
  public void check(List<Member> members) {
    for (Member member : members) {
      Parameter parameter = member.parameter();
      Require.between("group", member.group(), 0, spec.groups().size() - 1L);
      if (parameter.rows() != null) {
        throw refuseSparse(parameter.name());
      }
      if (!parameter.state().isEmpty()) {
        throw new IllegalArgumentException(
            "Parameter '%s': state in the caller's memory cannot be sharded"
                .formatted(parameter.name()));
      }
    }
    var _ = Internals.bind(Member.describe(spec, members));
  }

  /** Returns the settings and these parameters as phrases, for {@link #requireSame}. */
  public List<String> describe(List<Member> members) {
    List<String> phrases = new ArrayList<>();
    phrases.add(spec.device().isCuda() ? "a CUDA device" : "the CPU");
    phrases.add("bucketBytes " + bucketBytes);
    Stages stages = spec.stages();
    phrases.add("gradientScale " + stages.gradientScale());
    phrases.add("clipValue " + stages.clipValue());
    phrases.add("clipNorm " + stages.clipNorm());
    phrases.add(stages.lossScaling().toString());
    phrases.add("measureNorm " + stages.measuresNorm());
    phrases.add("measureParameters " + stages.measuresParameters());
    phrases.add(stages.normReducer() == null ? "no reduceNorm" : "reduceNorm");
    phrases.add(stages.schedule().toString());
    phrases.add(stages.averages() ? "averageWeights " + stages.averageDecay() : "no average");
    phrases.add(stages.debiasesAverage() ? "a debiased average" : "no debiased average");
    phrases.add("seed " + stages.seed());
    phrases.add(spec.groups().size() + " groups");
    spec.groups().forEach(group -> phrases.add("the rule " + group.rule()));
    for (Member member : members) {
      Tensor weight = member.parameter().weight();
      phrases.add(
          "parameter '%s' (%s%s, %s storage, group %d)"
              .formatted(
                  member.parameter().name(),
                  weight.type(),
                  Arrays.toString(weight.shape()),
                  spec.groups().get(member.group()).storage().forSize(weight.size()),
                  member.group()));
    }
    return phrases;
  }

  private static String phrase(List<String> phrases, int index) {
    return index < phrases.size() ? phrases.get(index) : "no more parameters";
  }
}
