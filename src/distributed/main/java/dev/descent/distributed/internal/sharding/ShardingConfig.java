package dev.descent.distributed.internal.sharding;

import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.optimizer.ParameterChecks;
import dev.descent.internal.optimizer.RunDescription;
import dev.descent.internal.optimizer.RunSettings;
import dev.descent.internal.settings.Require;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * What a sharded optimizer is built with.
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
    var _ = ParameterChecks.check(Member.describe(spec, members));
  }

  /** Returns the settings as phrases for {@link RunAgreement}. */
  public List<String> phrases() {
    List<String> phrases = new ArrayList<>();
    phrases.add(spec.device().isCuda() ? "a CUDA device" : "the CPU");
    phrases.add("bucketBytes " + bucketBytes);
    phrases.add(spec.groups().size() + " groups");
    phrases.addAll(RunSettings.phrases(spec));
    return phrases;
  }

  /** Returns parameters that are about to join as phrases for {@link RunAgreement}. */
  public List<String> phrases(List<Member> members) {
    return members.stream().map(member -> entryOf(member).toString()).toList();
  }

  private RunDescription.Entry entryOf(Member member) {
    Tensor weight = member.parameter().weight();
    return new RunDescription.Entry(
        member.parameter().name(),
        weight.type(),
        Arrays.stream(weight.shape()).boxed().toList(),
        spec.storageOf(member.group(), weight.type(), weight.shape()),
        member.group());
  }
}
