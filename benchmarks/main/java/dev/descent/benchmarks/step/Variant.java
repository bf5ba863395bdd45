package dev.descent.benchmarks.step;

import dev.descent.DType;
import dev.descent.Optimizer;
import dev.descent.Rule;
import dev.descent.Storage;
import java.util.Locale;

/** What a step does around its rule, and on what kind of memory. */
enum Variant {
  PLAIN,
  /** Clips by the global norm. */
  CLIP,
  /** Gives the rule other betas before each step. */
  SET_RULE,
  /** With cautious weight decay. Its peer is the plain step. */
  CAUTIOUS,
  /** AdamW as a user would write it for {@link Rule#custom}. */
  CUSTOM,
  /** Measures the norms of each parameter's gradient, weight and update. */
  MEASURE,
  /** Clips, and measures each parameter. */
  CLIP_MEASURE,
  /** Keeps a moving average of the weights. */
  AVERAGE,
  /** The whole step of a bf16 model with an fp32 master: it also clips, and zeroes gradients. */
  BF16,
  /** A bf16 model with bf16 state and no master. Its peer is the plain fp32 step. */
  BF16_STATE,
  /** A bf16 model with compact storage. Its peer is the plain fp32 step. */
  COMPACT,
  /** Keeps all state in pinned host memory. It has no peer, and is held against the link. */
  OFFLOAD,
  /** Weights and gradients in {@code float[]}. */
  ARRAY,
  /** {@link #ROWS} random rows of a table, which change at each step. */
  SPARSE,
  /** As {@link #SPARSE}, with one cache for each row. Its peer is the plain sparse AdaGrad. */
  ROW_WISE;

  static final int ROWS = 4096;

  /** The sets of rows come round again after this many steps, long after any cache lost them. */
  static final int BATCHES = 1024;

  DType type() {
    return this == BF16 || this == BF16_STATE || this == COMPACT ? DType.BF16 : DType.F32;
  }

  boolean isSparse() {
    return this == SPARSE || this == ROW_WISE;
  }

  /** Returns the rule to time in place of a method's own. */
  Rule rule(Method method) {
    return switch (this) {
      case CAUTIOUS -> method.rule().withSetting("cautiousDecay", true);
      case ROW_WISE -> method.rule().withSetting("rowWise", true);
      case CUSTOM -> Method.customAdamW();
      default -> method.rule();
    };
  }

  Optimizer.Builder configure(Optimizer.Builder builder) {
    return switch (this) {
      case PLAIN, ARRAY, SPARSE, ROW_WISE, SET_RULE, CAUTIOUS, CUSTOM -> builder;
      case CLIP -> builder.clipNorm(1);
      case MEASURE -> builder.measureParameters();
      case CLIP_MEASURE -> builder.clipNorm(1).measureParameters();
      case AVERAGE -> builder.averageWeights(0.999);
      case BF16 -> builder.clipNorm(1).zeroGradients();
      case BF16_STATE -> builder.storage(Storage.BF16);
      case OFFLOAD -> builder.offload(0);
      case COMPACT -> builder.storage(Storage.COMPACT);
    };
  }

  String label() {
    return name().toLowerCase(Locale.ROOT);
  }
}
